"""Running the suite on variants of the agent: side by side, or damaged to test the suite."""

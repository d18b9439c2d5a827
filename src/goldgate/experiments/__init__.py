"""`compare`, `mutate` and `suggest`: running the cases on variants of the agent."""

"""Getting answers from agents."""

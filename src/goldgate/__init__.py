"""A merge gate for AI agents."""

"""The gate inside GitHub Actions: from an event to a check, a comment and outputs."""

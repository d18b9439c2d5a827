"""Finding the agent in a repository by reading its source. Nothing here runs that source."""

"""Finding the line that broke a case."""

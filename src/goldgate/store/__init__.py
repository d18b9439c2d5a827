"""Where results are kept: SQLite here, and a branch that shares them."""

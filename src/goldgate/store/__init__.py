"""Where results are kept: SQLite here, and refs on the remote that share them."""

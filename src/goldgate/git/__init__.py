"""Everything that goldgate asks of git."""

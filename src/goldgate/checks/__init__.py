"""The checks that a case can ask for."""

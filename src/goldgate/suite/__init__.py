"""Reading what users write: the settings and the cases of one revision."""

"""Seeing which files of the checkout, and which local services, an agent depends on."""

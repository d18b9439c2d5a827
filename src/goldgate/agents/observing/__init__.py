"""Seeing which files of the checkout an agent depends on."""

"""From changes to a verdict."""

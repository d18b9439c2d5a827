"""Every outside spelling of a message, tool call, usage and stream. Start at `reading.py`."""

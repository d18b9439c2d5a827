"""Production traces, turned into draft cases."""

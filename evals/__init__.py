"""The example: a support agent for a camping shop, with its golden cases."""

"""Settings as plain data, the environment, and reading values as people type them."""

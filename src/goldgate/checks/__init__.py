"""The checks that a case can ask for. A new one is a subclass of `Check`, listed in `registry`."""

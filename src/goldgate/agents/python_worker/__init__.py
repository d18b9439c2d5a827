"""Calls the user's functions on the project's own interpreter, which may be as old as 3.8.

A copy of this package runs there, from `entry.main`. It imports nothing else of goldgate, and
nothing from the standard library once the project, which could shadow that, is on the path.
"""

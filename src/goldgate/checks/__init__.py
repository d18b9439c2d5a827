"""The checks that a case can ask for, which grade an answer by code.

Each is a subclass of `Check`, listed in `registry.py`. `grading.py` applies them to an answer.
"""

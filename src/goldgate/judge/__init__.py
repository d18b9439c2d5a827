"""Grading an answer with a model: a cheap judge first, then a strict one."""

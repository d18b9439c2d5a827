"""Grading answers: deterministic checks, then the judge."""

"""`goldgate import promptfoo`. Start at `migration.py`."""

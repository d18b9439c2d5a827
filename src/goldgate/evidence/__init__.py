"""The evidence rule: pure functions from trials so far to more trials or a ruling."""

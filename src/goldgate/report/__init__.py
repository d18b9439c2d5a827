"""Turns a `Report` into text for a pull request, a terminal or another program.

`outline.py` arranges what it says, in the phrases of `wording.py`. `markdown.py`, `terminal.py` and
`page.py` lay that outline out. `json_.py` and `junit.py` read the report directly.
"""

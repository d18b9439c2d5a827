"""Grading answers with a model, and measuring how well it grades.

`ladder.py` grades, with the prompts of `prompt.py` and the models of `model.py`. `calibration.py`,
`probes.py` and `audit.py` measure the judge, on the answers in `labels.py` and `samples.py`.
"""

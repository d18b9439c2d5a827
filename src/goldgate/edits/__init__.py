"""Golden edits: changes to what counts as correct. `golden.golden_edits` lists them all."""

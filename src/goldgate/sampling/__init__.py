"""Getting graded trials, stored or fresh, for every command that needs them."""

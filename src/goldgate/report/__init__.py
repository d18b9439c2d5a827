"""One report, written for a pull request, a terminal or another program."""

"""`python -m goldgate`."""

from goldgate.cli.main import cli

cli(prog_name="goldgate")

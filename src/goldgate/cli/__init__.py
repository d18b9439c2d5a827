"""The command line: thin commands, which import what they need when they run."""

"""The command line. `main.COMMANDS` says which module has each command.

Commands import what they need when they run, since start-up is most of the cost of a short one.
"""

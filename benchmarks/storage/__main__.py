"""What the store costs: memory, the time to save a cancelled job, and a year on the server.

uv run python -m benchmarks.storage {memory,cancelling,year} [--cases N]
"""

import argparse
import importlib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=("memory", "cancelling", "year"))
parser.add_argument("--cases", type=int)
parser.add_argument("--days", type=int, help="of the year, that are simulated")
parser.add_argument("--answer", type=int, help="the characters in each of the year's answers")
options = {name: value for name, value in vars(parser.parse_args()).items() if value}
# Only the one part is imported, since a child's peak memory starts at its parent's.
importlib.import_module(f"benchmarks.storage.{options.pop('part')}").measure(**options)

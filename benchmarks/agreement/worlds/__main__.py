"""goldgate's verdicts where a pull request can reach the base, and after drift."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.agreement.worlds.changes import CHANGES
from benchmarks.agreement.worlds.measure import measure
from benchmarks.agreement.worlds.summary import describe, summarise
from tests.real.postgres import find_postgres


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", metavar="NAME", help="only the changes whose names start so")
    add("--goldgate", default="goldgate", metavar="PROGRAM", help="the executable to measure")
    add("--keep", type=Path, metavar="FOLDER", help="keep each job's files, in a new folder here")
    options = parser.parse_args()
    if not (program := shutil.which(options.goldgate)):
        parser.error(f"there is no program {options.goldgate}")
    options.goldgate = str(Path(program).absolute())
    starts = tuple(options.only) or ""
    options.changes = [each for each in CHANGES if each.name.startswith(starts)]
    if not options.changes:
        parser.error(f"the changes are {', '.join(each.name for each in CHANGES)}")
    if not find_postgres():
        parser.error("install Postgres")
    return options


def main():
    options = parse_options()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="worlds-", dir=options.keep)).absolute()
    results = []
    try:
        for result in measure(options.goldgate, options.changes, folder):
            results.append(result)
            print(describe(result), file=sys.stderr, flush=True)
    finally:
        if options.keep:
            print(f"The jobs are in {folder}", file=sys.stderr)
        else:
            shutil.rmtree(folder)
    print(summarise(results))


if __name__ == "__main__":
    main()

"""How often goldgate's default verdict is a full live run's: python -m benchmarks.agreement"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.agreement.changes.generate import generate
from benchmarks.agreement.measure import measure
from benchmarks.agreement.summary import summarise


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--goldgate", default="goldgate", metavar="PROGRAM", help="the executable to measure")
    add("--seed", type=int, default=1)
    add("--changes", type=int, default=300, metavar="COUNT")
    add("--only", type=int, nargs="+", metavar="NUMBER", help="measure only these changes")
    add("--kinds", nargs="+", metavar="KIND", help="measure only changes of these kinds")
    add("--jobs", type=int, default=1, help="changes to measure at once")
    add("--results", type=Path, metavar="FILE", help="append to this file, and skip what it holds")
    add("--summary", action="store_true", help="only summarise what --results holds so far")
    add("--keep", type=Path, metavar="FOLDER", help="keep the repositories, in a new folder here")
    add("--days-ago", type=int, default=1, help="the baseline's age; any but 0 needs faketime")
    options = parser.parse_args()
    if not options.summary:
        if not (program := shutil.which(options.goldgate)):
            parser.error(f"there is no program {options.goldgate}")
        options.goldgate = str(Path(program).absolute())
        if options.days_ago and not shutil.which("faketime"):
            parser.error("install faketime, or pass --days-ago 0")
    return options


def main():
    options = parse_options()
    results = []
    if options.results and options.results.exists():
        results = [json.loads(line) for line in options.results.read_text().splitlines()]
    if not options.summary:
        results += measure_rest(options, results)
    print(summarise(results))


def measure_rest(options, earlier):
    """Returns the results of the chosen changes that are not among the earlier ones."""
    run = {"seed": options.seed, "goldgate": options.goldgate, "days_ago": options.days_ago}
    if any(each["run"] != run for each in earlier):
        sys.exit(f"{options.results} holds another run: {earlier[0]['run']}")
    done = {each["number"] for each in earlier}
    changes = [change for change in choose(options) if change.number not in done]
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="agreement-", dir=options.keep)).absolute()
    how = {"jobs": options.jobs, "days_ago": options.days_ago, "keep": bool(options.keep)}
    results = []
    try:
        for result in measure(options.goldgate, changes, folder, **how):
            results.append(result | {"run": run})
            note(results[-1], options.results)
    finally:
        if options.keep:
            print(f"The repositories are in {folder}", file=sys.stderr)
        else:
            shutil.rmtree(folder)
    return results


def choose(options):
    changes = generate(options.seed, max(options.only or [options.changes]))
    changes = [each for each in changes if not options.only or each.number in options.only]
    return [each for each in changes if not options.kinds or each.kind in options.kinds]


def note(result, path):
    """Shows a result on standard error, and appends it to the file if there is one."""
    what = [result[key] for key in ("number", "agent", "kind", "truth")]
    verdicts = [result[side]["verdict"] for side in ("key", "no_key")]
    cost = f"({result['key']['calls']} calls, {result['seconds']} s, {result['cpu_seconds']} CPU)"
    print(*what, *verdicts, cost, file=sys.stderr, flush=True)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(json.dumps(result) + "\n")


if __name__ == "__main__":
    main()

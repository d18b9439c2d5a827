"""The results as Markdown."""

from collections import Counter
from statistics import mean

SIDES = {"key": "With a key", "no_key": "Without a key"}
UPGRADES = ("upgrade", "dependency")
COLUMNS = (
    "Kind",
    "Breaks",
    "green, key",
    "green, no key",
    "Harmless",
    "not green, key",
    "not green, no key",
    "Passes paid, harmless",
    "Passes paid, breaks",
)


def green_breaks(results, side):
    return [each for each in _of(results, "break") if each[side]["verdict"] == "pass"]


def red_harmless(results, side):
    """Returns the harmless changes that were blocked or inconclusive."""
    return [each for each in _of(results, "harmless") if each[side]["verdict"] != "pass"]


def summarise(results):
    results = sorted(results, key=lambda each: each["number"])
    sections = [_headline(results), _table(results), *_disagreements(results)]
    return "\n\n".join(sections)


def describe(result, side):
    """Returns what is needed to understand one disagreement."""
    moved = ", after the model moved" * result["has_moved"]
    title = f"{result['number']}. {result['agent']}, {result['kind']}{moved}"
    live = [f"live: {case}: {why}" for case, why in list(result["failing"].items())[:2]]
    said = [f"goldgate: {why}" for why in result[side]["why"][:2]]
    details = "\n".join([result["diff"], *live, *said])
    return f"**{title}**: {result['truth']}, but `{result[side]['verdict']}`\n\n~~~\n{details}\n~~~"


def _of(results, truth):
    return [each for each in results if each["truth"] == truth]


def _headline(results):
    breaks, harmless = _of(results, "break"), _of(results, "harmless")
    unclear = [each["number"] for each in _of(results, "unclear")]
    lines = [
        f"{len(results)} changes: {len(breaks)} breaks, {len(harmless)} harmless, and "
        f"{len(unclear)} left out as unclear {unclear}.",
        "",
    ]
    for side, title in SIDES.items():
        lines.append(f"- {title}, breaks: {_verdicts(breaks, side)}.")
        lines.append(f"- {title}, harmless: {_verdicts(harmless, side)}.")
    upgrades = [each for each in harmless if each["kind"] in UPGRADES]
    lines.append(f"- Without a key, harmless changes of dependencies: {_verdicts(upgrades)}.")
    if results:
        cpu = mean(each["cpu_seconds"] for each in results)
        lines.append(f"- Measuring a change took {cpu:.1f} CPU-seconds on average.")
    return "\n".join(lines)


def _verdicts(results, side="no_key"):
    counts = Counter(each[side]["verdict"] for each in results)
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items())) or "none"


def _table(results):
    kinds = sorted({each["kind"] for each in results})
    rows = [_row(kind, [each for each in results if each["kind"] == kind]) for kind in kinds]
    rows = [COLUMNS, ["---"] * len(COLUMNS), *rows, _row("**all**", results)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def _row(title, results):
    breaks, harmless = _of(results, "break"), _of(results, "harmless")
    return [
        title,
        len(breaks),
        *(len(green_breaks(results, side)) for side in SIDES),
        len(harmless),
        *(len(red_harmless(results, side)) for side in SIDES),
        _passes_paid(harmless),
        _passes_paid(breaks),
    ]


def _passes_paid(results):
    """Returns the calls paid with a key, as a multiple of those that answer each case once."""
    one_pass = sum(each["pass_calls"] for each in results)
    return f"{sum(each['key']['calls'] for each in results) / one_pass:.2f}" if results else ""


def _disagreements(results):
    for side, title in SIDES.items():
        for what, find in (("green on a break", green_breaks), ("not green", red_harmless)):
            if found := find(results, side):
                yield f"## {title}: {what}"
                yield from (describe(each, side) for each in found)

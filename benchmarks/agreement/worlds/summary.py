"""The results as Markdown, and which of them miss the target."""

from itertools import groupby

# Drift here is not the model's, or goldgate does not see the model's calls.
NO_REPLAY = ("supplier", "unseen")
COLUMNS = (
    "World",
    "Breaks",
    "green",
    "red at once",
    "red after main's run",
    "Harmless",
    "green at once",
    "green after main's run",
)


def miss(result):
    """Returns how a result misses the target, or None."""
    verdicts = _verdicts(result)
    named = {case for check in result["checks"] for case in check["named"]}
    if result["truth"] == "unclear":
        return "the truth is unclear"
    if "crashed" in verdicts:
        return "goldgate gave no report"
    if innocent := sorted(named - set(result["broken"])):
        return f"blamed for {', '.join(innocent)}"
    if result["truth"] == "break":
        return "a break is green" if "pass" in verdicts else None
    if verdicts[-1] != "pass":
        return "a harmless change is not green"
    if len(verdicts) > 1 and result["world"] not in NO_REPLAY:
        return "a harmless change had to wait for main's run"
    return None


def describe(result):
    """Returns the change, its truth and its verdicts, on one line."""
    return f"{result['name']}: {result['truth']}, {' then '.join(_verdicts(result))}"


def misses(results):
    """Returns a line for each result that misses the target."""
    return [
        " ".join([f"- {describe(each)}: {miss(each)}.", *each["checks"][-1]["problems"]])
        for each in results
        if miss(each)
    ]


def summarise(results):
    groups = groupby(sorted(results, key=_group), _group)
    rows = [_row(title, list(group)) for (_, title), group in groups]
    rows = [COLUMNS, ["---"] * len(COLUMNS), *rows, _row("**all**", results)]
    table = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([*table, "", *(misses(results) or ["Every change meets the target."])])


def _verdicts(result):
    return [check["verdict"] for check in result["checks"]]


def _group(result):
    return bool(result["drifted"]), result["world"] + ", after drift" * bool(result["drifted"])


def _row(title, results):
    breaks = [_verdicts(each) for each in results if each["truth"] == "break"]
    harmless = [_verdicts(each) for each in results if each["truth"] == "harmless"]
    return [
        title,
        len(breaks),
        sum("pass" in verdicts for verdicts in breaks),
        sum(verdicts[0] == "blocked" for verdicts in breaks),
        breaks.count(["inconclusive", "blocked"]),
        len(harmless),
        harmless.count(["pass"]),
        harmless.count(["inconclusive", "pass"]),
    ]

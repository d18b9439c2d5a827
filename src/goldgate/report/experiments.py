"""Words the estimates and results of `compare`, `mutate` and `suggest`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from goldgate.config.settings import GateSettings
from goldgate.experiments.compare import Matrix, Variant
from goldgate.experiments.mutate import Estimate, MutantResult
from goldgate.experiments.suggest import FLAWS, Suggestion
from goldgate.report import wording
from goldgate.report.plain import clip
from goldgate.report.sections import Section

_FATES = {
    "missed": "No case notices when this is deleted",
    "broken": "The agent does not run without this, so the cases could not be tested on it",
    "untested": "Not tested",
}
_UNREAD = "No case makes the agent read this; if it is the agent's, add it to `watch`"
_HEADER = ("Where", "Kind", "Deleted")
_REPLAY = "What replays is free."
_CONFIRMED = {"regressed": " worse", "fixed": " better"}


def matrix_sections(matrix: Matrix) -> Iterator[Section]:
    """Yield the result of `compare`: the variants, their scores, and the cases that differ."""
    header = [
        "Variant",
        "Pass",
        "95% interval",
        "Cost a pass",
        "Median",
        "Slowest",
        "Against the first",
    ]
    yield Section("Variants", header, [_variant_row(variant) for variant in matrix.variants])
    names = [variant.name for variant in matrix.variants]
    if scores := sorted({score for variant in matrix.variants for score in variant.scores}):
        rows = [[score, *(_mean(each, score) for each in matrix.variants)] for score in scores]
        yield Section("Scores", ["Score", *names], rows)
    rows = [
        [
            case.id,
            *(
                f"{tally or 'error'}{_CONFIRMED.get(outcome or '', '')}"
                for tally, outcome in zip(case.tallies, case.outcomes, strict=True)
            ),
        ]
        for case in matrix.differences
    ]
    if rows:
        title = "Cases that differ (unmarked ones may differ by chance)"
        yield Section(title, ["Case", *names], rows)
    else:
        yield Section("No case differs in how often it passes")


def mutate_estimate(estimate: Estimate) -> str:
    return f"{_agent_calls(estimate)}, and a few more to confirm each catch. {_REPLAY}"


def mutant_sections(results: Sequence[MutantResult]) -> Iterator[Section]:
    """Yield the result of `mutate`: the deletions that no case caught, and a total."""
    yield from _sections_by_fate(results, *_FATES)
    caught = sum(each.fate == "caught" for each in results)
    yield Section(f"The suite caught {caught} of {_count_deletions(results)}.")


def suggest_estimate(estimate: Estimate, model: str, gate: GateSettings) -> str:
    calls, each = estimate.drafting_calls, estimate.usd_a_drafting_call
    cost = "" if each is None else f" (about ${wording.dollars(calls * each)})"
    return (
        f"{_agent_calls(estimate)}, and up to {calls:,} calls to {model} for drafts{cost}. "
        f"{_REPLAY} It stops at the budget of ${gate.max_cost_usd:g}."
    )


def suggestion_sections(results: Sequence[Suggestion], added: int, path: str) -> Iterator[Section]:
    """Yield the result of `suggest`, which added `added` drafts to the file at `path`."""
    if drafted := [[*_mutant_row(each), each.draft] for each in results if each.draft]:
        yield Section("A draft fails when this is deleted", [*_HEADER, "Draft"], drafted)
    if still_open := [each for each in results if each.fate == "missed" and not each.draft]:
        rows = [[*_mutant_row(each), _why_rejected(each)] for each in still_open]
        yield Section("No draft was good enough", [*_HEADER, "Why"], rows)
    yield from _sections_by_fate(results, "broken", "untested")
    caught = sum(each.fate == "caught" for each in results)
    deletions = _count_deletions(results)
    title = f"Of {deletions}, the suite catches {caught} and drafts {len(drafted)} more."
    advice = 'Read each, then remove its "draft" field to put it to work.'
    rows = [[path, f"{wording.count(added, 'model-written draft')} added. {advice}"]]
    yield Section(title, ["File", "What to do"], rows) if added else Section(title)


def _variant_row(variant: Variant) -> list[str]:
    low, high = variant.interval
    against = ["worse as a whole"] if variant.broad_drop else []
    against += [f"{count} {word}" for word, count in variant.preferred.items()]
    return [
        variant.name,
        f"{variant.passed} ({wording.percent(variant.passed)})",
        f"{low:.0%} to {high:.0%}",
        "unknown" if variant.cost_usd is None else wording.dollars(variant.cost_usd),
        f"{variant.median_seconds:.2f} s",
        f"{variant.slowest_seconds:.2f} s",
        ", ".join(against),
    ]


def _mean(variant: Variant, score: str) -> str:
    return f"{variant.scores[score]:.2f}" if score in variant.scores else "error"


def _agent_calls(estimate: Estimate) -> str:
    (least, most), each = estimate.agent_calls, estimate.usd_an_agent_call
    costs = [f"${wording.dollars(calls * each)}" for calls in (least, most) if each is not None]
    return (
        f"{wording.count(estimate.deletions, 'deletion')}, "
        f"{wording.count(estimate.cases, 'case')}: {least:,} to {most:,} agent calls "
        f"({' to '.join(costs) or 'price not known yet'})"
    )


def _sections_by_fate(results: Sequence[MutantResult], *fates: str) -> Iterator[Section]:
    """Yield a table of the mutants that have each fate, and one of the files never read."""
    for fate in fates:
        if rows := [_mutant_row(each) for each in results if each.fate == fate]:
            yield Section(_FATES[fate], _HEADER, rows)
    if unread := Counter(each.path for each in results if each.fate == "unread"):
        rows = [[path, str(count)] for path, count in unread.items()]
        yield Section(_UNREAD, ["File", "Rules and tools"], rows)


def _mutant_row(result: MutantResult) -> list[str]:
    return [f"{result.path}:{result.line}", result.kind, clip(result.deleted, 90)]


def _why_rejected(result: Suggestion) -> str:
    return "\n".join(FLAWS[flaw] for flaw in dict.fromkeys(result.rejected)) or "none was offered"


def _count_deletions(results: Sequence[MutantResult]) -> str:
    return wording.count(sum(each.fate != "unread" for each in results), "deletion")

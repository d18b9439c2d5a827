"""The results of `compare` and `mutate`, as sections."""

from collections.abc import Iterator, Sequence

from goldgate.experiments.compare import Matrix, Variant
from goldgate.experiments.mutate import Tested
from goldgate.report import wording
from goldgate.report.outline import Section
from goldgate.report.plain import clip

_FATES = {
    "missed": "No case notices when this is deleted",
    "broken": "The agent does not run without this, so the cases could not be tested on it",
    "untested": "Not tested",
}
_CONFIRMED = {"regressed": " worse", "fixed": " better"}


def matrix_sections(matrix: Matrix) -> Iterator[Section]:
    header = [
        "Variant",
        "Pass",
        "95% interval",
        "Cost a pass",
        "Median",
        "Slowest",
        "Against the first",
    ]
    yield Section("Variants", header, [_variant(variant) for variant in matrix.variants])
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
    title = "Cases that differ (unmarked ones may differ by chance)" if rows else "No case differs"
    yield Section(title, ["Case", *(variant.name for variant in matrix.variants)], rows)


def _variant(variant: Variant) -> list[str]:
    low, high = variant.interval
    against = [f"{count} {word}" for word, count in variant.preferred.items()]
    return [
        variant.name,
        f"{variant.passed} ({wording.percent(variant.passed)})",
        f"{low:.0%} to {high:.0%}",
        "unknown" if variant.cost_usd is None else wording.dollars(variant.cost_usd),
        f"{variant.median_seconds:.2f} s",
        f"{variant.slowest_seconds:.2f} s",
        ", ".join(["worse as a whole"] * variant.broad_drop + against),
    ]


def mutant_sections(results: Sequence[Tested]) -> Iterator[Section]:
    for fate, title in _FATES.items():
        rows = [
            [f"{each.path}:{each.line}", each.kind, clip(each.deleted, 90)]
            for each in results
            if each.fate == fate
        ]
        if rows:
            yield Section(title, ["Where", "Kind", "Deleted"], rows)
    caught = sum(each.fate == "caught" for each in results)
    yield Section(f"The suite caught {caught} of {wording.count(len(results), 'deletion')}.")

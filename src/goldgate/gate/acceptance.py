"""The verdict, and the digest by which a person can accept what stands in its way."""

from goldgate.records.digest import digest
from goldgate.records.report import Report


def decide(report: Report, content: str) -> None:
    """`content` stands for the changed files. No commit id or sampled text enters the digest."""
    regressed = sorted((case.suite, case.id) for case in report.having("regressed"))
    edits = sorted(
        (edit.suite or "", edit.id, edit.kind, edit.content, edit.masks_failure)
        for edit in report.edits_in_the_way
    )
    report.conclude(blocked=bool(regressed or edits or report.blockers))
    if report.verdict != "pass":
        # What names no case is accepted for these very changes, and lapses with any other.
        unnamed = (bool(report.blockers), bool(report.problems))
        report.accept_digest = digest(regressed, edits, unnamed, content if any(unnamed) else None)


def accept(report: Report, given: str, by: str) -> bool:
    if report.accept_digest is None or given.strip().lower() != report.accept_digest:
        return False
    report.verdict, report.accepted_by = "pass", by
    return True

"""The digest by which a person can accept what stands in the way of a pass."""

from msgspec.structs import replace

from goldgate.records.digest import digest
from goldgate.records.report import Report


def digest_of(report: Report, content: str) -> str | None:
    """`content` stands for the changed files. No commit id or sampled text enters the digest."""
    if report.verdict == "pass":
        return None
    worse = sorted(
        (c.suite, c.id) for c in report.cases if c.outcome == "regressed" or c.may_be_worse
    )
    edits = sorted(
        (edit.suite or "", edit.id, edit.kind, edit.content, edit.masks_failure)
        for edit in report.edits_in_the_way
    )
    # What names no case is accepted for these very changes, and lapses with any other.
    unnamed = (bool(report.blockers), bool(report.problems))
    return digest(worse, edits, unnamed, content if any(unnamed) else None)


def accepted(report: Report, given: str, by: str) -> Report:
    """The report as a pass, if `given` is its digest."""
    if given.strip().lower() != report.accept_digest:
        return report
    return replace(report, verdict="pass", accepted_by=by)

"""The digest by which a person can accept what stands in the way of a pass."""

from msgspec.structs import replace

from goldgate.records.digest import digest
from goldgate.records.report import Report


def digest_of(report: Report, content: str) -> str | None:
    """`content` stands for the changed files. No commit id or sampled text enters the digest."""
    if report.verdict == "pass":
        return None
    regressed = sorted((case.suite, case.id) for case in report.having("regressed"))
    edits = sorted(
        (edit.suite or "", edit.id, edit.kind, edit.content, edit.masks_failure)
        for edit in report.edits_in_the_way
    )
    # What names no case is accepted for these very changes, and lapses with any other.
    unnamed = (bool(report.blockers), bool(report.problems))
    return digest(regressed, edits, unnamed, content if any(unnamed) else None)


def accepted(report: Report, given: str, by: str) -> Report:
    """The report as a pass, if `given` is its digest and every case has had its trials."""
    if report.stopped_early or given.strip().lower() != report.accept_digest:
        return report
    return replace(report, verdict="pass", accepted_by=by)

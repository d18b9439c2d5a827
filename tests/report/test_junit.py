from xml.etree import ElementTree

import pytest

from goldgate.records.report import stopped_by
from goldgate.report.junit import as_junit
from tests.report.samples import blocked, case, check, plan, run


@pytest.mark.parametrize(
    ("report", "failures", "errors"),
    [
        (blocked(), ["late_parcel-credit", "pto-carry-over", "golden edit: support/due-date"], []),
        (blocked(verdict="pass", accepted_by="octocat", problems=stopped_by("No key.")), [], []),
        (check(case("a", "failing", (0, 1), (0, 1)), case("b", "drifted", head=(0, 6))), [], []),
        (check(case("a"), verdict="blocked"), ["verdict"], []),
        (check(case("a"), verdict="inconclusive"), [], ["verdict"]),
        (check(case("a", "errored"), verdict="inconclusive"), [], ["a"]),
        (check(case("a", "drifted"), kind="drift", verdict="blocked"), ["a"], []),
        (run(), ["gift-wrap"], []),
        (plan(), [], []),
    ],
)
def test_junit_is_red_exactly_when_the_verdict_is(report, failures, errors):
    root = ElementTree.fromstring(as_junit(report).encode())
    for tag, names in (("failure", failures), ("error", errors)):
        assert [test.get("name") for test in root.iterfind(f".//testcase[{tag}]")] == names
        assert root.get(f"{tag}s") == str(len(names))

"""The report on a run of one revision."""

from msgspec.structs import replace

from goldgate.gate.record import report_of
from goldgate.gate.results import CaseResult, SuiteResult
from goldgate.records.report import CaseScore, ScoreMean
from goldgate.sampling.job import Totals
from tests.sampling.records import case, trial


def test_a_score_is_the_mean_of_its_cases_means_with_the_lowest_case_first(edited_toy):
    full, half = trial(scores={"recall": 1}), trial(scores={"recall": 0.5})
    half = replace(half, grade=replace(half.grade, missed={"recall": ("terms",)}))
    own = {"a": [full], "b": [full, half, trial("c")], "unscored": [trial()]}
    cases = [CaseResult(case(name), "", "passing", (), trials) for name, trials in own.items()]
    report = report_of("run", edited_toy.session.rules, [SuiteResult("toy", cases)], Totals())
    expected = CaseScore("b", 0.75, ("terms",)), CaseScore("a", 1)
    assert report.score_means == [ScoreMean("toy", "recall", 0.875, expected)]

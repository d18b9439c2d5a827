from goldgate.records.errors import Diagnostic, GoldgateError, Quoting, UsageError
from goldgate.records.report import Place, stopped_by


def test_a_host_and_its_port_are_no_file_and_line():
    for kind in (GoldgateError, UsageError):
        (problem,) = stopped_by(kind("localhost:8080: connection refused"))
        assert (problem.place, problem.detail) == (None, "localhost:8080: connection refused")


def test_each_diagnostic_becomes_a_problem_at_its_own_place():
    error = UsageError(Diagnostic("not valid JSON", "my evals/cases.jsonl", 7), "no such file")
    assert str(error) == "my evals/cases.jsonl:7: not valid JSON\nno such file"
    assert [(each.detail, each.place) for each in stopped_by(error)] == [
        ("not valid JSON", Place("my evals/cases.jsonl", 7)),
        ("no such file", None),
    ]


def test_a_usage_error_keeps_a_quote_apart():
    (problem,) = stopped_by(UsageError(Quoting("it failed", ": a\nb")))
    assert (problem.detail, problem.detail.unquoted) == ("it failed: a\nb", "it failed")

"""`goldgate import jsonl`: what reaches the cases file, and what never does."""

import json

import pytest

from tests.project import jsonl
from tests.suite.parsing import parse_cases

CASES = "evals/cases.jsonl"
OLD = json.dumps({"id": "old", "input": "Grüße", "must_include": "x"}, ensure_ascii=False)
LATE = {
    "trace_id": "t1",
    "timestamp": "2027-01-05T09:30:00Z",
    "level": "error",
    "tags": ["billing"],
    "input": "Order 7310 is late. Write to a@example.com",
    "output": "I wrote to a@example.com",
    "tool_calls": [{"name": "send_mail", "args": {"to": "a@example.com"}}],
}
HOURS = {"trace_id": "t2", "timestamp": 1798000000, "input": "When do you open?"}


def imported(project, *options, log=(LATE, HOURS)):
    project.write({"log.jsonl": list(log) if isinstance(log, tuple) else log})
    return project.goldgate("import", "jsonl", "log.jsonl", *options)


def cases(project, path=CASES):
    return parse_cases((project.root / path).read_bytes(), path)


def test_a_record_becomes_a_scrubbed_draft_with_its_tools_suggested(project):
    result = imported(project, log=(LATE,))
    draft = json.loads((project.root / CASES).read_text())
    assert draft == {
        "id": "trace-1dfec278e6",
        "draft": True,
        "input": "Order 7310 is late. Write to [email-1]",
        "must_call": ["send_mail"],
        "meta": {
            "imported_as": "trace-1dfec278e6",
            "trace": "t1",
            "at": "2027-01-05T09:30:00+00:00",
            "observed": {
                "output": "I wrote to [email-1]",
                "tool_calls": [{"name": "send_mail", "args": {"to": "[email-1]"}}],
            },
        },
    }
    assert f"added 1 draft case to {CASES}" in result.stdout
    assert "Names and postal addresses were not" in result.stdout


@pytest.mark.parametrize(
    "before",
    [
        "",
        OLD,
        f"{OLD}\r\n\r\n",
        f"\ufeff{OLD}\n",
        "\ufeff",
        "[]",
        f"[{OLD}]",
        f"\ufeff[\r\n  {OLD},\r\n]\r\n",
    ],
)
def test_drafts_join_a_cases_file_in_the_form_that_it_has(project, before):
    project.write({CASES: before})
    assert imported(project).exit_code == 0
    after = (project.root / CASES).read_bytes().decode()
    assert [case.draft for case in cases(project)] == [False] * (OLD in before) + [True, True]
    assert after.startswith(before.rstrip("]\r\n"))
    assert after.count("\r\n") == (after.count("\n") if "\r" in before else 0)


def test_a_broken_cases_file_is_left_alone(project):
    project.write({CASES: "{oops"})
    result = imported(project)
    assert (result.exit_code, (project.root / CASES).read_text()) == (2, "{oops")
    assert f"{CASES}:1" in result.stderr


@pytest.mark.parametrize(
    "edit",
    [
        {},
        {"draft": None, "rubric": "It apologises."},
        {"id": "late", "meta": None},
        {"input": "Order 1 is late.", "meta": None},
        {"id": "late", "input": "Order 1 is late."},
    ],
)
def test_a_second_import_adds_nothing_whatever_became_of_the_draft(project, edit):
    imported(project, log=(LATE,))
    project.write({CASES: [json.loads((project.root / CASES).read_text()) | edit]})
    other_customer = LATE | {"trace_id": "t3", "input": LATE["input"].replace("a@", "b@")}
    result = imported(project, log=(other_customer, LATE))
    assert len(cases(project)) == 1
    assert "Left out 2 already among the cases" in result.stdout


def test_a_new_pattern_does_not_bring_an_imported_trace_back(project):
    imported(project)
    imported(project, "--scrub", "7310")
    assert len(cases(project)) == 2


@pytest.mark.parametrize(
    ("options", "trace"),
    [
        (("--level", "ERROR"), "t1"),
        (("--level", "warning"), "t1"),
        (("--tag", "billing", "--tag", "other"), "t1"),
        (("--trace-id", "t2"), "t2"),
        (("--since", "2027-01-01"), "t1"),
        (("--until", "2027-01-05T10:30+01:00"), "t2"),
        (("--limit", "1"), "t1"),
    ],
)
def test_filters(project, options, trace):
    imported(project, *options)
    assert [case.meta["trace"] for case in cases(project)] == [trace]


def test_unknown_fields_are_shown_and_then_mapped(project):
    log = ({"req": json.dumps({"text": "Ring +44 20 7946 0958 ##[error]"})},)
    refused = imported(project, log=log)
    assert (refused.exit_code, "--map input=PATH" in refused.stderr) == (2, True)
    shown = imported(project, "--show", log=log)
    assert json.loads(shown.stdout) == {"req": {"text": "Ring [phone-1] ##[error]"}}
    assert "##[" not in shown.output
    assert "no record has that path" in imported(project, "--map", "input=req.txt", log=log).stderr
    assert not (project.root / CASES).exists()
    imported(project, "--map", "input=req.text", log=log)
    assert cases(project)[0].stimulus.input == "Ring [phone-1] ##[error]"


def test_a_live_log_has_other_lines_too(project):
    log = f'[INFO] up\n09:30 INFO {jsonl([HOURS])}{{"input": "\\ud83d", "ms": NaN}}\n{{"input": "cu'
    result = imported(project, log=log)
    assert [case.stimulus.input for case in cases(project)] == ["When do you open?", "?"]
    assert "log.jsonl:1: no JSON object; skipped 2" in result.stderr


def test_one_of_several_suites_has_to_be_chosen(project):
    project.write({"goldgate.toml": '[suites.a]\ncases = "a.jsonl"\n[suites.b]\ncases = "b.jsonl"'})
    assert "--suite: a, b" in imported(project).stderr
    imported(project, "--suite", "b")
    assert len(cases(project, "b.jsonl")) == 2


@pytest.mark.parametrize(
    "options", [("--since", "01/02/2027"), ("--map", "inptu=a"), ("--since", "1h", "--until", "2h")]
)
def test_bad_options_are_refused(project, options):
    result = imported(project, *options)
    assert (result.exit_code, options[0] in result.stderr) == (2, True)


def test_other_scripts_are_matched_and_shown_readably(project):
    record = {"question": "Müller: 退款 \u202e\x85 \\u00fc", "tags": ["订单"]}
    options = "--show", "--tag", "订单", "--scrub", "Müller"
    shown = project.goldgate("import", "jsonl", "-", *options, input=json.dumps(record)).stdout
    assert r'"[private-1]: 退款 \u202e\u0085 \\u00fc"' in shown
    assert json.loads(shown)["tags"] == ["订单"]

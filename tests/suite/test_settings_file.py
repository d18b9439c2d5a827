import pytest

from goldgate.config.environment import Environment
from goldgate.records.errors import UsageError
from goldgate.suite.settings_file import parse_settings

CLEAN = """\
# Prüfung 测试
[suites.support]
cases = "evals/cases.jsonl"
agent = { python = "app:answer" }
watch = [
    "agent/**",
]
scopes = { "billing.md" = ["billing"] }

[gate]
accept_own = false
min_pass_rate = 0.5
"""


def parse(text):
    return parse_settings(text.encode(), Environment.read())


def test_without_a_file_one_suite_asks_the_agent_url():
    suite = parse_settings(None, Environment.read()).suites["default"]
    assert (suite.cases, suite.agent.url) == (("evals/cases.jsonl",), "${AGENT_URL}")


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("#", "\ufeff#"),
        ("\n", "\r\n"),
        ("0.5\n", "0.5"),
        ("0.5", '"0.5"'),
        ("false", '"False"'),
        ("false", '"no"'),
        ('"evals/cases.jsonl"', '["evals/cases.jsonl"]'),
        ("python =", "relay = 'Yes', python ="),
        ("[gate]", "[gate]\nmode = ' Block'\ntrials = '3'"),
        ('["billing"]', '"billing"'),
        ('[\n    "agent/**",\n]', '"./agent/**"'),
        ('"evals/cases.jsonl"', r"'.\evals\cases.jsonl'"),
    ],
)
def test_settings_mean_the_same_however_they_are_typed(clean, typed):
    assert parse(CLEAN.replace(clean, typed)) == parse(CLEAN)


def test_one_pattern_of_vary_needs_no_list_and_keeps_its_commas():
    settings = parse(CLEAN.replace("python =", r"vary = 'T-\d{4,6}', python ="))
    assert list(settings.suites["support"].agent.vary) == [r"T-\d{4,6}"]


def test_variables_are_read_now_unless_they_may_hold_a_credential(monkeypatch):
    monkeypatch.setenv("FLOOR", "0.8")
    settings = parse("gate.min_pass_rate = '${FLOOR}'\nsuites.s.agent.headers.Key = '${UNSET}'")
    assert settings.gate.min_pass_rate == 0.8
    assert settings.suites["s"].agent.headers == {"Key": "${UNSET}"}


@pytest.mark.parametrize(
    ("clean", "typed", "line", "cause"),
    [
        ("min_pass_rate", "min_passrate", 12, 'did you mean "min_pass_rate"?'),
        ("[suites.", "[suite.", 2, 'did you mean "suites"?'),
        ("python", "pyhton", 4, "suites.support.agent.pyhton: unknown setting"),
        ("accept_own", "publish_answers", 11, "it goes under [store]"),
        ("0.5", "50", 12, "gate.min_pass_rate: Expected `float` <= 1.0"),
        ("0.5", "'${UNSET}'", 12, "${UNSET}, which is not set"),
        ("0.5", "0,5", 12, "not valid TOML"),
        ("0.5", "0.5\nmin_pass_rate = 0", 13, "not valid TOML"),
        ("accept_own = false", "golden_edits = 'no'", 11, '"block" or "warn"'),
        ("false", "'perhaps'", 11, "expected true or false"),
        ('"agent/**"', r"'agent\**'", 5, "forward slashes"),
        ('"agent/**"', "{}", 5, "suites.support.watch: expected text"),
        ('["billing"]', "[]", 8, "at least one tag"),
        ('"evals/', '"../', 3, "inside the repository"),
        ("app:answer", "app.py", 4, '"module:function"'),
        ("python =", "url = 'u', python =", 4, "choose one"),
        ("python =", "model = 'm', python =", 4, "agent.model: goes with `prompt`"),
        ("python =", "base_url = 'u', python =", 4, "has no effect with `python`"),
        ("python =", "node =", 4, "src/file.ts:function"),
        ("app:answer", "app.ts:answer", 4, "goes under `node`"),
        ("python =", "after = 'state', python =", 4, "agent.after: expected"),
        ("python =", "vary = ['ok', 'T-(1'], python =", 4, "'T-(1' is not a regular expression"),
        ("python =", "concurrency = 0, python =", 4, ">= 1"),
        ("accept_own = false", "mode = 'warn'", 11, '"block" or "advise"'),
        ('"evals/cases.jsonl"', "[]", 3, "at least one file"),
        ("python =", "prompt =", 4, "needs a model"),
        ("[gate]", "[suites.support.mcp.crm]\n[gate]", 10, "either a command or a url"),
        ("[gate]", ">>>>>>> main\n[gate]", 10, "merge-conflict marker"),
    ],
)
def test_a_bad_setting_gets_its_line_and_cause(clean, typed, line, cause):
    with pytest.raises(UsageError) as caught:
        parse(CLEAN.replace(clean, typed))
    assert str(caught.value).startswith(f"goldgate.toml:{line}: ")
    assert cause in str(caught.value)

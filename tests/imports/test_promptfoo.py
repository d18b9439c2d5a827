"""`goldgate import promptfoo`: what a test becomes, and that it grades as it did."""

import json
import shutil
import tomllib

import pytest

from goldgate.config.environment import Environment
from goldgate.imports.promptfoo.migration import Migration
from goldgate.records.errors import UsageError
from tests.imports.promptfoo_samples import ANSWERS, ASSERTIONS, PROVIDER, SCORES, SCRIPTS
from tests.standins.server import Reply, Server

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
HELLO = {"vars": {"question": "Hi"}, "assert": [{"type": "icontains", "value": "hello"}]}
CONFIG = {"prompts": ["{{question}}"], "providers": ["openai:chat:gpt-5"], "tests": [HELLO]}


def migrate(root, files=None, name="promptfooconfig.yaml", suite=None, prompt=None, **config):
    for path, text in {name: json.dumps(CONFIG | config), **(files or {})}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())
    migration = Migration(root, Environment.read(), "goldgate.toml")
    return migration.run(root / name, suite, prompt, None)


def fields(record):
    return {key: value for key, value in record.items() if key not in ("id", "meta")}


def agent(root, suite="promptfoo"):
    return tomllib.loads((root / "goldgate.toml").read_text())["suites"][suite].get("agent")


@pytest.mark.parametrize(
    ("assertion", "checks"),
    [
        (
            {"type": "contains", "value": "US"},
            {"must_include": [{"text": "US", "case_sensitive": True}]},
        ),
        ({"type": "not-icontains", "value": "4111"}, {"must_not_match": ["(?i)4111"]}),
        ({"type": "icontains-any", "value": 'a, "b, c"'}, {"must_include_any": [["a", "b, c"]]}),
        ({"type": "icontains", "value": "{{question}} there"}, {"must_include": ["Hi there"]}),
        ({"type": "latency", "threshold": 1500}, {"max_seconds": 1.5}),
        ({"type": "cost", "threshold": 0.01}, {"max_cost_usd": 0.01}),
        ({"type": "g-eval", "value": ["Kind.", "Short."]}, {"rubric": ["Kind.", "Short."]}),
        (
            {"type": "not-llm-rubric", "value": "Apologises.", "transform": "output.answer"},
            {
                "rubric": [
                    "Of the output's field `answer` alone: "
                    "This is not true of the answer: Apologises."
                ]
            },
        ),
    ],
)
def test_an_assertion_becomes_a_check(tmp_path, assertion, checks):
    (record,) = migrate(tmp_path, tests=[HELLO | {"assert": [assertion]}]).records
    assert fields(record) == {"input": "Hi", **checks}


RUBRIC = {"type": "llm-rubric", "value": "Kind."}


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ({"assert": [RUBRIC, {"type": "similar", "value": "Hi"}]}, "similar has no equivalent"),
        ({"assert": [{"type": "is-json", "value": {"format": "email"}}]}, "`format`"),
        ({"assert": [{"type": "javascript", "value": "file://gone.js"}]}, "no file gone.js"),
        ({"assert": [{"type": "contains", "value": "file://../x"}]}, "outside the repository"),
        ({"assert": [RUBRIC, RUBRIC], "threshold": 0.5}, "lets some fail"),
        ({"assert": [RUBRIC], "options": {"transform": "output[0]"}}, "after this transform"),
        ({"assert": [{"type": "is-json", "value": {"requird": ["a"]}}]}, "did you mean"),
        ({"assert": []}, "expects nothing"),
        ({"vars": {"question": "{{ env.SECRET }}"}}, "the environment"),
        ({"provider": "echo"}, "`provider`"),
        ({"prompts": ["another"]}, "for other prompts"),
    ],
)
def test_what_has_no_equivalent_leaves_a_draft_that_says_so(tmp_path, more, why):
    draft, live = migrate(tmp_path, tests=[HELLO | more, HELLO]).records
    assert (draft["draft"], "draft" in live) == (True, False)
    assert why in draft["meta"]["left_to_do"][0]


KIND = {"judge": "Kind."}


@pytest.mark.parametrize(
    ("assertions", "expected", "note"),
    [
        ([RUBRIC | {"threshold": 0.8}], {"rubric": ["Kind."], "scores": {"rubric": KIND}}, "0.05"),
        ([RUBRIC | {"weight": 0, "metric": "Cost"}], {"scores": {"cost_score": KIND}}, "fails no"),
        (
            [
                each | {"metric": "{{question}} tone!"}
                for each in (RUBRIC, RUBRIC | {"value": "Dry."})
            ],
            {"rubric": ["Kind.", "Dry."], "scores": {"hi_tone": {"judge": "Kind.\nDry."}}},
            "also a score",
        ),
        ([RUBRIC | {"weight": 2}], {"rubric": ["Kind."]}, "`weight` or `metric` has no equivalent"),
        (
            [RUBRIC, {"type": "javascript", "value": "1", "metric": "mistakes", "weight": 0}],
            {"rubric": ["Kind."]},
            "does not say whether more is better",
        ),
    ],
)
def test_a_graded_rubric_becomes_a_score_and_a_lost_weight_is_told(
    tmp_path, assertions, expected, note
):
    made = migrate(tmp_path, tests=[HELLO | {"assert": assertions}])
    assert list(map(fields, made.records)) == [{"input": "Hi", **expected}]
    assert note in " ".join(made.notes)


def test_code_is_a_score_only_where_more_is_better_and_1_is_enough(tmp_path):
    code = {"type": "python", "value": "len(output)", "metric": "size"}
    others = [code | {"threshold": 20}, code | {"type": "not-python"}]
    tests = [HELLO | {"assert": own} for own in (others, [RUBRIC | {"metric": "size"}, code])]
    unscored, scored = migrate(tmp_path, tests=tests).records
    assert "scores" not in unscored
    function = "evals/promptfoo/run_assertions.py:score_size_python"
    assert scored["scores"] == {"size": KIND, "size_python": {"custom": function}}


def test_tests_are_gathered_from_files_scenarios_and_lists(tmp_path):
    files = {
        "evals/a.tests.yaml": "- vars: {question: [no, 007]}\n  assert: [$ref: 'kind.yaml']\n",
        "evals/kind.yaml": "{type: llm-rubric, value: Kind.}",
        "evals/b.csv": "question,__expected1,__expected2\r\nWhy?,Note: so,latency(900)\r\n",
        "evals/long.txt": "A long one.\n",
    }
    made = migrate(
        tmp_path,
        files,
        "evals/promptfooconfig.yaml",
        tests=["file://*.tests.yaml", "b.csv", "file://make.py:tests"],
        scenarios=[{"config": [{"vars": {"question": "file://long.txt"}}], "tests": [{}]}],
        defaultTest={"vars": {"tone": "dry"}, "assert": [{"type": "cost", "threshold": 1}]},
    )
    shared = {"context": {"tone": "dry"}, "max_cost_usd": 1}
    assert list(map(fields, made.records)) == [
        {"input": "no", "rubric": ["Kind."], **shared},
        {"input": "007", "rubric": ["Kind."], **shared},
        {"input": "Why?", "equals": "Note: so", "max_seconds": 0.9, **shared}
        | {"must_not_match": [r"^\s*(```|~~~)"]},
        {"input": {"$file": "long.txt"}, **shared},
    ]
    assert "make.py:tests were not imported" in made.notes[0]


def test_nothing_that_was_there_is_lost(tmp_path):
    mine = {
        "goldgate.toml": "[gate]\r\ntrials = 1 # mine",
        "evals/cases.jsonl": '{"id": "old", "input": "a", "equals": "b"}',
        "evals/promptfoo/prompt.txt": "mine",
    }
    made = migrate(tmp_path, mine)
    assert all((tmp_path / k).read_bytes().startswith(v.encode()) for k, v in mine.items())
    assert (agent(tmp_path, "default"), agent(tmp_path)["prompt"]) == (None, made.files[0])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert migrate(tmp_path).left_out == ["already among the cases"]
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_the_only_suite_takes_the_cases_and_keeps_its_agent(tmp_path):
    settings = '[suites.support]\nagent = { python = "app:answer" }\n'
    made = migrate(tmp_path, {"goldgate.toml": settings})
    assert (made.suite, made.files, len(made.records)) == ("support", [], 1)
    assert migrate(tmp_path, name="routing.yaml").suite == "routing"


def test_a_bad_file_stops_the_import_before_anything_is_written(tmp_path):
    with pytest.raises(UsageError, match=r"more\.yaml:2: not valid YAML"):
        migrate(tmp_path, {"more.yaml": "- vars: {\n"}, tests=[HELLO, "file://more.yaml"])
    assert {path.name for path in tmp_path.iterdir()} == {"more.yaml", "promptfooconfig.yaml"}


def outcomes(project):
    project.commit()
    result = project.goldgate("run", "--trials", "1", "--format", "json")
    return [case["outcome"] == "passing" for case in json.loads(result.stdout)["cases"]]


def test_a_model_is_sent_the_projects_own_prompt_file(project, anthropic):
    config = {"temperature": 0, "max_tokens": 99, "apiKey": "sk-ant-never-copied"}
    anthropic.agent = lambda _: [{"type": "text", "text": "Hello"}]
    made = migrate(
        project.root,
        {"v2.txt": "{{tone}}Greet {{ question }}.\n"},
        prompt="2",
        prompts=["{{question}}", "file://v2.txt"],
        providers=[{"id": "anthropic:messages:claude-sonnet-5-6", "config": config}, "echo"],
    )
    assert outcomes(project) == [True]
    (request,) = anthropic.answered
    assert (request["messages"][0]["content"], request["max_tokens"]) == ("Greet Hi.", 99)
    assert agent(project.root)["prompt"] == "v2.txt"
    assert "never-copied" not in (project.root / "goldgate.toml").read_text()
    assert ["2 (echo)" in made.notes[0], "left out: temperature" in made.notes[1]] == [True] * 2


@pytest.mark.parametrize(
    "name", ["make.py:chat", pytest.param("make.mjs:chat", marks=needs_node)], ids=["py", "js"]
)
def test_a_prompt_function_is_called(project, anthropic, name):
    messages = "[{'role': 'system', 'content': 'Greet.'}, {'role': 'user', 'content': c['vars']['question']}]"  # noqa: E501
    files = {"make.py": f"chat = lambda c: {messages}"}
    files["make.mjs"] = f"export const chat = (c) => {messages}"
    anthropic.agent = lambda _: [{"type": "text", "text": "Hello"}]
    providers = ["anthropic:claude-sonnet-5-6"]
    migrate(project.root, files, prompts=[f"file://{name}"], providers=providers)
    assert outcomes(project) == [True]
    (request,) = anthropic.answered
    assert (request["system"], request["messages"][0]["content"]) == ("Greet.", "Hi")


def test_an_endpoint_gets_the_same_request(project, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "a-long-secret")
    with Server(lambda request: Reply({"data": [{"said": "Hello"}], "other": "Bye"})) as server:
        config = {
            "url": server.url,
            "headers": {"Authorization": "Bearer {{ env.APP_TOKEN }}"},
            "body": {"q": "{{prompt}}", "user": "{{name}}"},
            "transformResponse": "json.data[0].said",
        }
        test = {
            "vars": {"question": 'A "b"', "name": "x"},
            "assert": [{"type": "equals", "value": "Hello"}],
        }
        migrate(project.root, providers=[{"id": "http", "config": config}], tests=[test])
        assert outcomes(project) == [True]
    (request,) = server.requests
    assert request.json == {"q": 'A "b"', "user": "x"}
    assert request.headers["authorization"] == "Bearer a-long-secret"


@needs_node
@pytest.mark.parametrize("provider", PROVIDER)
@pytest.mark.slow
def test_assertions_grade_as_in_promptfoo(project, provider):
    rows = ASSERTIONS if provider.endswith(".py") else ASSERTIONS[-2:]
    tests = [{"vars": {"question": ANSWERS, "word": "way"}, **test} for test, _ in rows]
    files = SCRIPTS | {provider: PROVIDER[provider]}
    migrate(project.root, files, providers=[f"file://{provider}"], tests=tests)
    marks = "".join("+" if passed else "-" for passed in outcomes(project))
    assert [marks[at : at + len(ANSWERS)] for at in range(0, len(marks), len(ANSWERS))] == [
        expected for _, expected in rows
    ]


@needs_node
@pytest.mark.slow
def test_scores_are_those_of_promptfoo(project):
    tests = [{"vars": {"question": ANSWERS}, **test} for test, _ in SCORES.values()]
    migrate(project.root, providers=["echo"], tests=tests)
    project.commit()
    report = project.json("run")
    ids = [case["id"] for case in report["cases"]]
    for score in report["score_means"]:
        found = [case["mean"] for case in sorted(score["cases"], key=lambda c: ids.index(c["id"]))]
        assert found == pytest.approx(SCORES[score["name"]][1])
    assert len(report["score_means"]) == len(SCORES)


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_edit_to_an_assertions_script_is_a_golden_edit(project, script):
    kind = "python" if script.endswith(".py") else "javascript"
    test = {
        "vars": {"question": "a way", "word": "way"},
        "assert": [{"type": kind, "value": f"file://{script}"}],
    }
    migrate(project.root, SCRIPTS, providers=["echo"], tests=[test])
    project.commit()
    project.git("switch", "-c", "weaken")
    project.write({script: SCRIPTS[script].replace("word", "question")})
    project.commit()
    assert "Golden edits" in project.goldgate("plan", "--base", "main").output


@pytest.mark.parametrize(
    ("value", "banned"),
    [("{{ words }}", ["red", "blue, dark"]), ("tan,{{words}}", ["tan", "red", "blue", "dark"])],
)
def test_a_list_variable_bans_each_of_its_items(tmp_path, value, banned):
    test = {
        "vars": {"question": "Hi", "words": ["red", "blue, dark"]},
        "options": {"disableVarExpansion": True},
        "assert": [{"type": "not-icontains-any", "value": value}],
    }
    (record,) = migrate(tmp_path, tests=[test]).records
    assert record["must_not_include"] == banned

"""Which variables are relayed, and to where. Nothing here opens a connection."""

import base64
import json
import os
import time
from unittest.mock import ANY

import pytest

from goldgate.git.repository import Repository
from goldgate.llm.providers import AI_GATEWAY
from goldgate.relay.routes import (
    COMMAND,
    PLACEHOLDER,
    AgentEnvironment,
    FileScan,
    Route,
    find_routes,
    pattern,
)
from tests.project import Project

NAME, DEFAULT, OTHER = "OPENAI_BASE_URL", "https://api.openai.com/v1", "https://other.example/v1"
KEY = {"OPENAI_API_KEY": "sk-proj-1"}
ANTHROPIC, CLAUDE_KEY = "https://api.anthropic.com", {"ANTHROPIC_API_KEY": "sk-ant-1"}


def routes(around, further=(), recorded=()):
    return find_routes(around, further, recorded)


def destinations(around, further=(), recorded=()):
    return {name: route.base for name, route in routes(around, further, recorded).relayed.items()}


def code(text, path="app.py", environment=KEY):
    return AgentEnvironment(environment, code={path: text})


@pytest.mark.parametrize(
    ("around", "destination"),
    [
        (AgentEnvironment(KEY), DEFAULT),
        (AgentEnvironment({NAME: OTHER}, {".env": {NAME: DEFAULT}}), OTHER),
        (AgentEnvironment({NAME: OTHER}, code={"app.py": f"os.getenv('{NAME}', 'x')"}), OTHER),
        (AgentEnvironment({}, {".env": {NAME: OTHER, **KEY}}), OTHER),
        (code(f"os.environ.get('{NAME}', '{DEFAULT}')"), DEFAULT),
        (code(f'process.env.{NAME} ?? "{DEFAULT}"', "app.ts"), DEFAULT),
        (code(f"os.environ.get('{NAME}', '{OTHER}')"), None),
        (code(f"os.environ.setdefault('OPENAI_API_BASE', '{OTHER}')"), None),
        (code("new AzureOpenAI({ endpoint })", "app.ts"), None),
        (code(f"URL=${{{NAME}:-{OTHER}}} ./agent", COMMAND), None),
        (AgentEnvironment(KEY, {".env": {NAME: OTHER}}), None),
        (AgentEnvironment({}, {".env": {NAME: "${HOST}/v1", **KEY}}), None),
        (AgentEnvironment({}, {".env": {NAME: OTHER, **KEY}, "api/.env": {NAME: DEFAULT}}), None),
        (AgentEnvironment({"OPENAI_API_BASE": OTHER}), None),
        (AgentEnvironment({"OPENAI_API_KEY": "sk-or-v1-abc"}), None),
        (AgentEnvironment({NAME: "", **KEY}), None),
        (AgentEnvironment({}), None),
        (AgentEnvironment({"OUR_KEY": "sk-proj-1"}), DEFAULT),
        (code(f"class Settings(BaseSettings): openai_base_url: str = '{OTHER}'"), None),
        (code("os.getenv(f'{provider}_BASE_URL', ours)"), None),
        (code("OpenAI(http_client=httpx.Client(proxy=ours))"), None),
        (AgentEnvironment({NAME: "https://me:secret@other.example"}), None),
        (AgentEnvironment({NAME: OTHER, "ALL_PROXY": "socks5://proxy.example"}), None),
        (code("docker compose run agent", COMMAND, {NAME: OTHER}), None),
        (code("['docker', 'run', 'postgres']"), DEFAULT),
        (code("ChatOpenAI(openai_proxy=ours)"), None),
        (code("new OpenAI({ agent: { rejectUnauthorized: false } })", "app.ts"), None),
        (code("requests.get(page,\n    verify=False)"), DEFAULT),
        (code("OpenAI(http_client=own(\n    verify=False))"), None),
        (code("import OpenAI from 'openai'; new ProxyAgent(ours)", "app.ts"), None),
        (code(f"os.environ.get('{NAME}') or '{DEFAULT}/'"), DEFAULT),
        (AgentEnvironment({"AZURE_OPENAI_ENDPOINT": OTHER, **KEY}), None),
        (AgentEnvironment({"OPENAI_API_KEY": f"sk-{'0' * 32}"}), None),
        (AgentEnvironment({"OPENAI_API_KEY": "sk-ant-1"}), None),
        (AgentEnvironment({"OPENAI_API_KEY": ""}), DEFAULT),
        (AgentEnvironment({"GREETING": "sk-SK"}), None),
        (AgentEnvironment({"OPENAI_API_BASE": OTHER, **KEY}), None),
        (AgentEnvironment({"OPENAI_API_BASE": OTHER, NAME: DEFAULT}), DEFAULT),
        (AgentEnvironment({NAME: f"{OTHER}?a=1"}), None),
        (AgentEnvironment({NAME: "http://[::1]:80"}), "http://[::1]:80"),
        (AgentEnvironment({}, unsure={".env": KEY}), DEFAULT),
        (AgentEnvironment({}, unsure={".env": {NAME: OTHER, **KEY}}), None),
        (AgentEnvironment({}, {".env": {NAME: OTHER}}), None),
        (AgentEnvironment(KEY, {".env": {NAME: OTHER, **KEY}}), None),
        (AgentEnvironment({}, {".env": {NAME: f"{OTHER}/$PART", **KEY}}), None),
        (
            AgentEnvironment({NAME: OTHER}, code={"a.py": f"['docker', 'run', '-e', '{NAME}']"}),
            None,
        ),
    ],
)
def test_a_variable_is_left_alone_where_its_destination_is_in_doubt(around, destination):
    assert destinations(around).get(NAME) == destination


@pytest.mark.parametrize(
    ("around", "cause"),
    [
        (code("docker run agent", COMMAND), "the agent's command may hand it to a container"),
        (code("new AzureOpenAI({ endpoint })", "app.ts"), "app.ts may choose another address"),
        (AgentEnvironment({"AZURE_OPENAI_ENDPOINT": OTHER, **KEY}), "AZURE_OPENAI_ENDPOINT"),
        (AgentEnvironment(KEY, {".env": {NAME: OTHER}}), "`.env` sets it"),
        (AgentEnvironment({NAME: "", **KEY}), "empty"),
        (AgentEnvironment({NAME: "https://me:secret@other.example"}), "not a plain"),
        (AgentEnvironment({NAME: OTHER, "ALL_PROXY": "socks5://me:secret@a.example"}), "SOCKS"),
    ],
)
def test_the_reason_names_its_cause_and_quotes_no_value(around, cause):
    reason = routes(around).left_alone[NAME]
    assert cause in reason and "secret" not in reason


def test_further_variables_and_aliases_keep_their_own_destinations():
    around = AgentEnvironment(
        {"GATEWAY": OTHER, "OPENAI_API_BASE": DEFAULT}, {".env": {"B": OTHER}}
    )
    found = destinations(around, ("GATEWAY", "B", "UNSET"))
    assert (found["GATEWAY"], found["B"], found["OPENAI_API_BASE"]) == (OTHER, OTHER, DEFAULT)
    assert routes(around, ("UNSET",)).left_alone == {"UNSET": "it is not set"}
    assert routes(AgentEnvironment(KEY), ("OPENAI_API_BASE",)).left_alone.keys() == {
        "OPENAI_API_BASE"
    }
    assert destinations(code("docker run agent", COMMAND, {}), (NAME,)) == {NAME: DEFAULT}
    assert destinations(code(f"os.getenv('{NAME}')"), (NAME,))[NAME] == DEFAULT


def test_the_ai_sdk_s_path_gets_the_version_that_its_own_default_has():
    for base in ANTHROPIC, f"{ANTHROPIC}/":
        own = Route(base)
        assert own.upstream("/messages") == own.upstream("/v1/messages")
        assert own.upstream("/api/hello") == f"{ANTHROPIC}/api/hello"
    assert Route(OTHER).upstream("/chat") == "https://other.example/chat"
    given = Route("https://a.example/gate")
    assert given.local(80) == "http://127.0.0.1:80/gate"
    assert given.upstream("/gate/messages") == "https://a.example/gate/messages"


def test_a_provider_is_relayed_by_its_key_or_by_one_that_this_job_lacks():
    keys = {"ANTHROPIC_AUTH_TOKEN": "sk-ant-1", "GOOGLE_API_KEY": "AIza1"}
    assert destinations(code("import os", environment=keys)) == {
        "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
        "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    }
    assert not destinations(AgentEnvironment({"ANTHROPIC_PROFILE": "ours", "A_KEY": "sk-ant-1"}))
    assert destinations(AgentEnvironment({}), recorded=["OPENAI_API_KEY"]) == {NAME: DEFAULT}
    assert NAME in destinations(AgentEnvironment({}), recorded=["OUR_KEY"])
    assert not destinations(AgentEnvironment({"OUR_KEY": "other"}), recorded=["OUR_KEY"])
    assert "does not look like" in routes(
        AgentEnvironment({}, {".env": {"OPENAI_API_KEY": "other"}})
    ).left_alone.get(NAME)


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({"HTTPS_PROXY": "proxy.example:8"}, "http://proxy.example:8"),
        ({"https_proxy": "https://a.example", "HTTPS_PROXY": "b.example"}, "https://a.example"),
        ({"all_proxy": "a.example"}, "http://a.example"),
        ({"http_proxy": "a.example"}, None),
        ({"https_proxy": "a.example", "NO_PROXY": ".example"}, None),
    ],
)
def test_the_agent_s_proxy_settings_apply(variables, proxy):
    assert routes(AgentEnvironment({NAME: OTHER, **variables})).relayed[NAME].proxy == proxy


def test_a_file_that_it_only_may_load_gives_no_proxy_and_no_trust():
    table = {"https_proxy": "a.example", "SSL_CERT_FILE": "a", "REQUESTS_CA_BUNDLE": "b"}
    loaded = routes(AgentEnvironment({NAME: OTHER}, {".env": table})).relayed[NAME]
    assert (loaded.proxy, loaded.certificates) == ("http://a.example", {"a", "b"})
    table["NODE_TLS_REJECT_UNAUTHORIZED"] = "0"
    unsure = AgentEnvironment({NAME: OTHER}, unsure={".env": table})
    assert routes(unsure).relayed[NAME] == Route(OTHER)


@pytest.mark.parametrize(
    ("around", "hosts"),
    [
        (AgentEnvironment({"https_proxy": "p", **KEY}), None),
        (AgentEnvironment({"http_proxy": "p"}), None),
        (AgentEnvironment({"HTTP_PROXY": "p", **KEY}), "127.0.0.1"),
        (AgentEnvironment(KEY, unsure={".env": {"http_proxy": "p"}}), "127.0.0.1"),
        (AgentEnvironment({"all_proxy": "p", "NO_PROXY": "a", **KEY}), "a,127.0.0.1"),
        (AgentEnvironment({"http_proxy": "p", "no_proxy": "*", **KEY}), "*"),
    ],
)
def test_the_agent_reaches_the_relay_past_its_proxy(around, hosts):
    assert routes(around).given == ({"no_proxy": hosts, "NO_PROXY": hosts} if hosts else {})


@pytest.mark.parametrize(
    ("around", "recorded", "given"),
    [
        (AgentEnvironment({}), ["OPENAI_API_KEY"], ["OPENAI_API_KEY"]),
        (AgentEnvironment({}), ["OUR_KEY"], ["OUR_KEY"]),
        (AgentEnvironment({"OUR_KEY": "sk-proj-1"}), ["OUR_KEY"], []),
        (AgentEnvironment({"OPENAI_API_KEY": ""}), [], ["OPENAI_API_KEY"]),
        (AgentEnvironment({"OPENAI_API_KEY": ""}), ["GEMINI_API_KEY"], ["GEMINI_API_KEY"]),
        (AgentEnvironment({NAME: OTHER}), [], []),
        (AgentEnvironment({"ANTHROPIC_API_KEY": "", **KEY}), [], []),
        (AgentEnvironment({"GOOGLE_API_KEY": "AIza1"}), ["GEMINI_API_KEY"], []),
        (AgentEnvironment({}, {".env": KEY}), ["OPENAI_API_KEY"], []),
        (code(NAME, environment={"GOOGLE_API_KEY": "AIza1"}), ["OPENAI_API_KEY"], []),
    ],
)
def test_only_a_key_that_is_known_to_be_missing_gets_a_placeholder(around, recorded, given):
    keys = {k: v for k, v in routes(around, (), recorded).given.items() if k.endswith("_KEY")}
    assert keys == dict.fromkeys(given, PLACEHOLDER)


@pytest.mark.parametrize(
    ("around", "value"),
    [
        (AgentEnvironment(CLAUDE_KEY), "true"),
        (AgentEnvironment({"ANTHROPIC_BASE_URL": ANTHROPIC}), "true"),
        (AgentEnvironment({"ANTHROPIC_BASE_URL": OTHER}), None),
        (AgentEnvironment({"ENABLE_TOOL_SEARCH": "auto", **CLAUDE_KEY}), None),
        (AgentEnvironment({"CLAUDE_CODE_USE_BEDROCK": "1", **CLAUDE_KEY}), None),
        (AgentEnvironment({"CLAUDE_CODE_USE_VERTEX": "1", **CLAUDE_KEY}), None),
        (AgentEnvironment(CLAUDE_KEY, {".env": {"ENABLE_TOOL_SEARCH": "false"}}), None),
        (code("environ.setdefault('ENABLE_TOOL_SEARCH', 'false')", environment=CLAUDE_KEY), None),
        (AgentEnvironment(KEY), None),
    ],
)
def test_tool_search_is_turned_on_only_where_the_relay_would_turn_it_off(around, value):
    assert routes(around).variables().get("ENABLE_TOOL_SEARCH") == value


def test_the_ai_gateway_is_relayed_by_its_key_whatever_that_looks_like():
    own = {AI_GATEWAY.url_variable: "https://ai-gateway.vercel.sh"}
    assert destinations(AgentEnvironment({"VERCEL_OIDC_TOKEN": "a.b.c"})) == own
    assert destinations(AgentEnvironment({}), recorded=["AI_GATEWAY_API_KEY"]) == own
    assert destinations(AgentEnvironment({AI_GATEWAY.url_variable: OTHER})) == {
        AI_GATEWAY.url_variable: OTHER
    }


def test_vercel_s_missing_token_is_replaced_by_one_that_has_not_expired():
    token = routes(AgentEnvironment({}), recorded=["VERCEL_OIDC_TOKEN"]).given["VERCEL_OIDC_TOKEN"]
    head, claims, _ = token.split(".")
    assert head == PLACEHOLDER and json.loads(base64.b64decode(f"{claims}=="))["exp"] > time.time()


@pytest.mark.parametrize("name", ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"])
def test_bedrock_is_left_alone_unless_its_requests_are_unsigned(name):
    signed = routes(AgentEnvironment({name: OTHER}), (name,))
    assert not signed.relayed and "signed for its host" in signed.left_alone[name]
    unsigned = AgentEnvironment({name: OTHER, "AWS_BEARER_TOKEN_BEDROCK": "k"})
    assert destinations(unsigned, (name,)) == {name: OTHER}


def test_a_credential_is_known_by_the_variables_that_hold_it():
    around = AgentEnvironment(
        {"B_KEY": "k\n", "COLOUR": "k", "C_KEY": "x"}, {".env": {"A_KEY": "k"}}
    )
    assert around.names_of("k") == ["A_KEY", "B_KEY", "COLOUR"]


def test_the_environment_outweighs_a_file_unless_it_is_empty():
    around = AgentEnvironment({"A": "given", "B": ""}, {".env": {"A": "file", "B": "file"}})
    assert around.known == {"A": "given", "B": "file"}


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    """What an agent's surroundings are once it has opened these files."""
    project = Project(tmp_path_factory.mktemp("routes") / "project")
    naming = ("app.py", "tools/old.py", "README.md", ".github/ci.yml", ".env.example", ".env.ci")
    files = dict.fromkeys((*naming, "goldgate.toml"), f"{NAME}=a") | {"plain.py": ""}
    files |= {"go.sh": "docker run go", "Makefile": "docker run make", "a/b/c/d/e": "", "api/x": ""}
    project.commit(files)
    project.write({"api/.env": "\ufeffexport OPENAI_API_KEY='k' # ours\r\n", "../.env": "UP=1"})
    project.write(dict.fromkeys((".env.local", "a/b/c/.env", "a/b/c/d/.env", "ci.env"), "A=1"))
    project.write({"keys.env": b"\xef\xbb\xbfOPENAI_API_KEY=ours\nSHOP=Caf\xe9"})
    os.mkfifo(project.root / "a/.env")
    with Repository(project.root) as repo:

        def after(*opened, environment=KEY, command=""):
            survey = FileScan(repo.tree("HEAD"), environment, command, pattern())
            survey.look_in(repo.root)
            assert [survey.note(set(opened)) for _ in range(2)] == [bool(opened), False]
            return survey.environment(list(KEY))

        yield after


@pytest.mark.parametrize("opened", [(), ("api/x",), ("plain.py", "dist/built.js")])
def test_until_its_code_is_seen_to_be_the_repository_s_every_file_may_be_the_agent_s(
    surveyed, opened
):
    around = surveyed(*opened)
    assert list(around.code) == [COMMAND, "`app.py`", "`tools/old.py`"] and not around.loaded
    assert around.unsure.keys() >= {".env.local", "a/b/c/.env", "api/.env", "../.env"}
    assert around.unsure.keys().isdisjoint({"a/b/c/d/.env", "ci.env", ".env.ci", "a/.env"})


def test_then_only_those_that_it_opens_and_those_out_of_sight(surveyed):
    around = surveyed("app.py", "README.md", ".env.ci", "ci.env", ".env.example", "gone/.env")
    assert list(around.code) == [COMMAND, "`app.py`"]
    assert around.loaded == {".env.ci": {NAME: "a"}, "ci.env": {"A": "1"}, ".env.example": ANY}
    assert "../.env" in around.unsure and all(path.startswith("../") for path in around.unsure)


def test_an_agent_with_no_other_key_must_load_the_file_that_has_one(surveyed):
    around = surveyed("app.py", environment={"OPENAI_API_KEY": ""})
    assert around.loaded["api/.env"] == {"OPENAI_API_KEY": "k"}
    assert ".env.local" not in around.loaded


def test_one_that_has_loaded_a_key_need_not_load_another(surveyed):
    around = surveyed("app.py", "keys.env", environment={})
    assert around.loaded == {"keys.env": {"OPENAI_API_KEY": "ours", "SHOP": "Caf\ufffd"}}


def test_a_script_is_part_of_the_command_that_names_or_opens_it(surveyed):
    assert surveyed(command="sh go.sh").code[COMMAND] == "sh go.sh\ndocker run go"
    assert surveyed("Makefile", command="make").code[COMMAND] == "make\ndocker run make"


@pytest.mark.parametrize(
    "text",
    [
        "os.getenv('openai_api_base')",
        "new AzureOpenAI()",
        "name + '_BASE_URL'",
        "env_prefix = 'openai_'",
        "httpx.Client(verify=ours)",
        "x\n    proxy=ours",
        "containers.run(image)",
    ],
)
def test_git_finds_each_kind_of_code_that_bears_on_routing(project, text):
    project.commit({"app.py": text, "plain.py": "OpenAI()"})
    with Repository(project.root) as repo:
        assert repo.tree("HEAD").grep(pattern()) == ["app.py"]


@pytest.mark.parametrize(
    ("app", "address", "proxy"),
    [
        ("class Settings(BaseSettings): openai_api_key: str", None, None),
        ("class Settings(BaseSettings): openai_base_url: str", "https://ours.example", None),
        ("load_dotenv()\nclass Settings(BaseSettings): ...", "https://ours.example", "http://p"),
    ],
)
def test_a_settings_class_takes_only_its_own_fields_from_a_dotenv(project, app, address, proxy):
    project.commit({"app.py": app})
    lines = f"OPENAI_API_KEY=sk-1\n{NAME}=https://ours.example\nHTTPS_PROXY=http://p"
    project.write({".env": lines})
    with Repository(project.root) as repo:
        survey = FileScan(repo.tree("HEAD"), {}, "", pattern())
        survey.look_in(repo.root)
        survey.note({"app.py", ".env"})
        route = find_routes(survey.environment(list(KEY)), (), ()).relayed.get(NAME)
    assert (route and route.base, route and route.proxy) == (address, proxy)


def test_a_scan_keeps_the_files_opened_earlier_and_reads_a_changed_one_anew(project):
    project.commit({"app.py": "", "a.env": "A=1", "b.env": "B=1"})
    with Repository(project.root) as repo:
        scan = FileScan(repo.tree("HEAD"), {}, "", pattern())
        scan.look_in(repo.root)
        scan.note({"app.py", "a.env"})
        assert scan.environment(list(KEY)).known == {"A": "1"}
        project.write({"a.env": "A=2"})
        os.utime(project.root / "a.env", (1, 1))
        scan.note({"b.env"})
        assert scan.environment(list(KEY)).known == {"A": "2", "B": "1"}

"""Which variables are relayed, and to where. Nothing here opens a connection."""

import asyncio

import pytest
from goldgate.relay.keys import PLACEHOLDER, placeholders

from goldgate.git.repository import Repository
from goldgate.relay.routes import Route, find_routes, patterns, proxy_for
from goldgate.relay.surroundings import Surroundings, survey

NAME, DEFAULT, OTHER = "OPENAI_BASE_URL", "https://api.openai.com/v1", "https://other.example/v1"
KEY = {"OPENAI_API_KEY": "sk-proj-1"}


def destinations(around, further=()):
    return {route.variable: route.base for route in find_routes(around, further, ()).relayed}


def code(text, path="app.py"):
    return Surroundings(KEY, code={path: text})


@pytest.mark.parametrize(
    ("around", "destination"),
    [
        (Surroundings(KEY), DEFAULT),
        (Surroundings({NAME: OTHER}, {".env": {NAME: DEFAULT}}), OTHER),
        (Surroundings({NAME: OTHER}, code={"app.py": f"os.getenv('{NAME}', 'x')"}), OTHER),
        (Surroundings({}, {".env": {NAME: OTHER, **KEY}}), OTHER),
        (code(f"os.environ.get('{NAME}', '{DEFAULT}')"), DEFAULT),
        (code(f'process.env.{NAME} ?? "{DEFAULT}"', "app.ts"), DEFAULT),
        (code(f"os.environ.get('{NAME}', '{OTHER}')"), None),
        (code(f"os.environ.setdefault('OPENAI_API_BASE', '{OTHER}')"), None),
        (code("new AzureOpenAI({ endpoint })", "app.ts"), None),
        (Surroundings(KEY, command=f"URL=${{{NAME}:-{OTHER}}} ./agent"), None),
        (Surroundings(KEY, {".env": {NAME: OTHER}}), None),
        (Surroundings({}, {".env": {NAME: "${HOST}/v1", **KEY}}), None),
        (Surroundings({}, {".env": {NAME: OTHER, **KEY}, "api/.env": {NAME: DEFAULT}}), None),
        (Surroundings({"OPENAI_API_BASE": OTHER}), None),
        (Surroundings({"OPENAI_API_KEY": "sk-or-v1-abc"}), None),
        (Surroundings({NAME: "", **KEY}), None),
        (Surroundings({}), None),
        (Surroundings({"OUR_KEY": "sk-proj-1"}), DEFAULT),
        (code(f"class Settings(BaseSettings): openai_base_url: str = '{OTHER}'"), None),
        (code("os.getenv(f'{provider}_BASE_URL', ours)"), None),
        (code("OpenAI(http_client=httpx.Client(proxy=ours))"), None),
        (Surroundings({NAME: "https://me:secret@other.example"}), None),
        (Surroundings({NAME: OTHER, "ALL_PROXY": "socks5://proxy.example"}), None),
        (Surroundings({NAME: OTHER}, command=f"docker run --rm -e {NAME} agent"), None),
        (Surroundings({NAME: OTHER}, code={"a.py": f"['docker', 'run', '-e', '{NAME}']"}), None),
    ],
)
def test_a_variable_is_left_alone_where_its_destination_is_in_doubt(around, destination):
    assert destinations(around).get(NAME) == destination


def test_further_variables_and_aliases_keep_their_own_destinations():
    around = Surroundings({"GATEWAY": OTHER, "OPENAI_API_BASE": DEFAULT}, {".env": {"B": OTHER}})
    found = destinations(around, ("GATEWAY", "B", "UNSET"))
    assert (found["GATEWAY"], found["B"], found["OPENAI_API_BASE"]) == (OTHER, OTHER, DEFAULT)
    assert "UNSET" not in found
    assert destinations(code(f"os.getenv('{NAME}')"), (NAME,))[NAME] == DEFAULT


def test_the_ai_sdk_s_path_gets_the_version_that_its_own_default_has():
    assumed = Route("ANTHROPIC_BASE_URL", "https://a.example", assumed=True)
    assert assumed.upstream("/messages") == assumed.upstream("/v1/messages")
    given = Route("ANTHROPIC_BASE_URL", "https://a.example/gate")
    assert given.local(80) == "http://127.0.0.1:80/gate"
    assert given.upstream("/gate/messages") == "https://a.example/gate/messages"


def test_the_agent_s_proxy_settings_apply():
    route, proxy = Route(NAME, OTHER), {"HTTPS_PROXY": "proxy.example:8"}
    assert proxy_for(route, proxy) == "http://proxy.example:8"
    assert proxy_for(route, proxy | {"no_proxy": ".example"}) is None


@pytest.mark.parametrize(
    ("around", "recorded", "given"),
    [
        (Surroundings({}), ["OPENAI_API_KEY", "PATH"], ["OPENAI_API_KEY"]),
        (Surroundings({"OPENAI_API_KEY": ""}), [], ["OPENAI_API_KEY"]),
        (Surroundings({}), [], []),
        (Surroundings({"ANTHROPIC_API_KEY": "", **KEY}), [], []),
        (Surroundings({}, {".env": KEY}), ["OPENAI_API_KEY"], []),
        (Surroundings({}, code={"a.py": NAME}), ["OPENAI_API_KEY"], []),
    ],
)
def test_only_a_key_that_is_known_to_be_missing_gets_a_placeholder(around, recorded, given):
    found = placeholders(around, find_routes(around, (), recorded), recorded)
    assert found == dict.fromkeys(given, PLACEHOLDER)


def test_the_survey_reads_code_scripts_and_untracked_dotenvs_but_not_docs(project):
    files = dict.fromkeys(("api/latest_app.py", "api/test_app.py", "README.md"), NAME)
    project.commit(files | {"go.sh": "docker compose run agent"})
    project.write({"api/.env": f"\ufeffexport {NAME}='{OTHER}' # ours\r\n"})
    with Repository(project.root) as repo:
        around = asyncio.run(survey(repo.tree("HEAD"), repo.root, {}, "sh ./go.sh", patterns()))
    assert list(around.code) == ["api/latest_app.py"]
    assert around.dotenvs["api/.env"] == {NAME: OTHER}
    assert around.container(NAME) == "the agent's command"


@pytest.mark.parametrize(
    ("app", "command", "setup", "destination"),
    [
        ("load_dotenv()  # see .env.example", "", "pip install .", DEFAULT),
        ("load_dotenv()", "", "cp .env.example .env", None),
        ('load_dotenv("secrets/ci.env")', "", "", None),
        ("", "node --env-file=.env.staging app.js", "", None),
    ],
)
def test_a_dotenv_that_setup_writes_or_that_has_another_name_counts(
    project, app, command, setup, destination
):
    project.commit({"app.py": app, ".env.example": f"{NAME}={OTHER}"})
    project.write(dict.fromkeys(("secrets/ci.env", ".env.staging"), f"{NAME}={OTHER}"))
    with Repository(project.root) as repo:
        around = asyncio.run(survey(repo.tree("HEAD"), repo.root, KEY, command, patterns(), setup))
    assert destinations(around).get(NAME) == destination

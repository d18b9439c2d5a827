"""Which variables an agent gets, and which count in its fingerprint."""

from goldgate.agents.kinds import HttpAgent
from goldgate.config import variables
from goldgate.config.environment import Environment


def test_an_agents_identity_follows_its_model_but_not_its_address_or_key(monkeypatch):
    agent = HttpAgent(url="${ADDRESS}", headers={"Authorization": "${KEY}", "X-Model": "${MODEL}"})

    def identity(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return agent.identity(Environment.read())

    first = identity(ADDRESS="http://one", KEY="Zq8vXk2mTr5wLp9d", MODEL="small")
    assert identity(ADDRESS="http://two", KEY="d9pLw5rTm2kXv8qZ") == first
    assert identity(MODEL="large") != first


def test_a_name_like_a_secrets_hides_no_change():
    def identity(written, given):
        agent = HttpAgent(headers={"X-Prompt-Key": written}, env={"STOP_TOKEN": "${STOP_TOKEN}"})
        return agent.identity(Environment({"STOP_TOKEN": given}))

    assert identity("terse", "END") != identity("kind", "END") != identity("kind", "STOP")


def test_a_fingerprint_cannot_single_out_a_password():
    def identity(password):
        return HttpAgent(env={"DB_PASSWORD": "${DB}"}).identity(Environment({"DB": password}))

    own = identity("pw123")
    assert "pw123" not in str(own)
    assert any(identity(f"guess{number}") == own for number in range(20_000))


def test_a_name_that_only_ends_like_a_port_counts():
    given = Environment({"MODEL_SUPPORT": "small", "PORT": "8123", "PGPORT": "5432"})
    assert variables.expand_public("${MODEL_SUPPORT} ${PORT} ${PGPORT}", given) == (
        "small ${PORT} ${PGPORT}"
    )


def test_only_the_runners_own_variables_are_kept_from_the_agent():
    own = {"INPUT_DIR": "data", "ACTIONS_FILE": "actions.yml", "GITHUB_EVENT_NAME": "push"}
    runners = ("INPUT_GITHUB-TOKEN", "INPUT_CONFIG", "ACTIONS_RUNTIME_TOKEN", "GITHUB_OUTPUT")
    given = Environment(own | dict.fromkeys(runners, "0123456789") | {"COPY": "x0123456789"})
    assert variables.agent_environment(given) == own
    assert variables.agent_environment(Environment({"INPUT_JSON": "a"})) == {"INPUT_JSON": "a"}


def test_a_dotenv_file_may_hold_a_value_of_several_lines():
    text = 'export A=1 # one\r\nnot a line\nKEY="first\nsecond"\nB=\n'
    assert list(variables.in_dotenv(text)) == [("A", "1"), ("KEY", "first\nsecond")]


def test_editing_a_dotenv_changes_only_its_values():
    text = '\ufeffA=/old\r\n# /old\nexport B="/old/b" # c\nno binding\nC\n'
    edited = variables.edit_dotenv(text, lambda value: value.replace("/old", "/new"))
    assert edited == '\ufeffA=/new\r\n# /old\nexport B="/new/b" # c\nno binding\nC\n'

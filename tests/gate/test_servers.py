"""MCP servers, through the real SDK."""

import asyncio
import json

import httpx2
import pytest

from goldgate.agents.mcp import list_tools
from goldgate.agents.processes import Launcher
from goldgate.config.settings import McpServer
from tests.gate.jobs import gate, push
from tests.gate.stored import noted
from tests.standins.server import Reply, Server
from tests.toy import SETTINGS, having, prompt

# Its tools come from a file that no detector would look at, one on each page.
SERVER = """\
import json, sys

def respond(request, names):
    method, params = request["method"], request.get("params") or {}
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
        return reply | {"result": about | {"protocolVersion": params["protocolVersion"]}}
    if method != "tools/list":
        return reply | {"error": {"code": -32601, "message": "Method not found"}}
    page = int(params.get("cursor") or 0)
    more = {"nextCursor": str(page + 1)} if names[page + 1 :] else {}
    tool = {"name": names[page], "inputSchema": {"type": "object"}}
    return reply | {"result": {"tools": [tool]} | more}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps(respond(request, open("list" + ".csv").read().split())), flush=True)
"""


@pytest.mark.slow
def test_a_server_in_the_repository_is_compared_between_base_and_head(toy):
    settings = SETTINGS + 'mcp.shop = { command = "python server.py" }\n'
    toy.start({"goldgate.toml": settings, "server.py": SERVER, "list.csv": "look refund"})
    report = toy.check({"list.csv": "look credit"})
    listed = {change["summary"] for change in report["changes"] if change["kind"] == "tool"}
    assert listed == {"tool `credit` of `shop`: added", "tool `refund` of `shop`: removed"}
    assert (report["verdict"], having(report, "skipped")) == ("pass", [])


@pytest.mark.slow
def test_a_remote_server_that_changed_by_itself_is_drift(toy):
    scope, names = {"__name__": "server"}, ["look"]
    exec(SERVER, scope)

    def handle(request):
        if request.method != "POST" or "id" not in json.loads(request.body):
            return Reply(b"", 202 if request.method == "POST" else 405)
        return Reply(scope["respond"](request.json, names))

    with Server(handle) as server:
        settings = SETTINGS.replace("agent = {", "agent = { relay = false,")
        toy.start({"goldgate.toml": settings + f'mcp.shop = {{ url = "{server.url}" }}\n'})
        names.append("refund")
        report = toy.check({"prompt.md": prompt() + "Be brief.\n"})
    assert report["verdict"] == "pass"
    assert report["notes"] == ["Drift outside the repository: MCP tool `refund` of `shop`: added."]


@pytest.mark.slow
def test_a_server_may_take_longer_than_a_bare_client_would_wait(tmp_path):
    scope = {"__name__": "server"}
    exec(SERVER, scope)

    def handle(request):
        if request.method != "POST" or "id" not in json.loads(request.body):
            return Reply(b"", 202 if request.method == "POST" else 405)
        if request.json["method"] == "tools/list":
            server.closing.wait(httpx2.Client().timeout.read + 0.2)
        return Reply(scope["respond"](request.json, ["look"]))

    with Server(handle) as server:
        listing = list_tools("shop", McpServer(url=server.url), Launcher(tmp_path, {}, None))
        assert [tool["name"] for tool in asyncio.run(listing)] == ["look"]


@pytest.mark.parametrize(
    ("server", "said"),
    [('command = "echo no key >&2"', "it said: no key"), ('url = "http://127.0.0.1:9"', "`shop`")],
)
def test_a_dead_server_is_inconclusive(toy, server, said):
    toy.start({"goldgate.toml": SETTINGS + f"mcp.shop = {{ {server} }}\n"}, record=False)
    report = toy.check({"prompt.md": prompt() + "Be brief.\n"})
    assert (report["verdict"], said in report["problems"][0]) == ("inconclusive", True)


@pytest.mark.slow
def test_answers_are_reused_only_while_the_repositorys_server_lists_the_same_tools(toy, ci):
    server = "import os\n" + SERVER.replace('"list" + ".csv"', 'os.environ["WORLD"] + "/tools"')
    settings = SETTINGS + 'mcp.shop = { command = "python server.py" }\n'
    (toy.world / "tools").write_text("look")
    toy.start({"goldgate.toml": settings, "server.py": server}, record=False)
    ci(push)
    toy.project.commit({"prompt.md": prompt() + "Be brief.\n"})
    ci(gate, pull_request=1)
    toy.calls()
    assert (ci(push).verdict, toy.calls()) == ("pass", [])

    (toy.world / "tools").write_text("refund")
    report = ci(gate, pull_request=1)
    assert (toy.calls().count("topic0"), noted(report, "no baseline")) == (3 + 1, True)
    (toy.world / "tools").write_text("credit")
    ci(push)
    assert toy.calls()

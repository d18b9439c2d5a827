"""The page that the action publishes for a public repository, in a browser."""

import shutil

import pytest

from tests.github.hosted import Hosted
from tests.history.test_trend_page import NO_NETWORK

pytestmark = pytest.mark.real

AGENT = """
def answer(question):
    reply = "No idea." if question in open("prompt.md").read() else f"{question} is fine."
    call = {"name": "look_up", "args": {}, "result": "private " + "record"}
    return {"output": reply, "tool_calls": [call]}
"""
CASES = [{"id": id_, "input": id_, "must_include": "fine"} for id_ in ("tent", "stove #2", "map")]
SHOP = {
    "goldgate.toml": '[suites.shop]\nagent.python = "app:answer"\n',
    "app.py": AGENT,
    "prompt.md": "",
    "evals/cases.jsonl": CASES,
}


@pytest.fixture
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=NO_NETWORK)
        yield browser.new_page(offline=True)


@pytest.fixture
def page(tmp_path, github):
    """Of a pull request that breaks two cases, and deletes one of them."""
    hosted = Hosted(tmp_path, github)
    hosted.push(SHOP)
    hosted.record()
    change = {"prompt.md": "tent, stove #2", "evals/cases.jsonl": CASES[1:]}
    done = hosted.gate(hosted.pull(change), html="out.html")
    assert done.result == (1, "blocked")
    return done.workspace.root / "out.html"


def test_a_reviewer_finds_the_next_step_and_each_case(page, tab):
    trouble = []
    tab.on("pageerror", trouble.append)
    tab.on("console", lambda message: trouble.append(message.text))
    tab.goto(page.as_uri())
    assert "private record" not in tab.content()
    assert "/goldgate accept" in tab.locator(".offer").inner_text()
    assert "tent" in tab.locator("h2:has-text('hide a failure') + .table").inner_text()
    assert tab.locator("#case-map .parts").count() == 0

    shown = tab.locator("[data-outcome]:visible > summary > code")
    tab.get_by_label("Outcome").select_option("regressed")
    assert shown.all_inner_texts() == ["tent", "stove #2"]
    tab.get_by_label("Outcome").select_option("")
    tab.get_by_role("searchbox").fill("MAP is")
    assert shown.all_inner_texts() == ["map"]

    # A link finds its case though the filter hides it, and so does the address that it leaves.
    tab.locator("table").get_by_role("link", name="stove #2").first.click()
    assert "stove #2" in tab.locator("summary:focus").inner_text()
    tab.goto(f"{page.as_uri()}#case-map")
    tab.reload()
    assert tab.locator("#case-map").get_by_text("map is fine.").first.is_visible()

    tab.set_viewport_size({"width": 390, "height": 800})
    assert tab.locator("html").evaluate("html => html.scrollWidth") == 390
    assert trouble == []

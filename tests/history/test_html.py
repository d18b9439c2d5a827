"""The HTML report, in a real browser."""

import shutil

import pytest
from msgspec.structs import replace

from goldgate.records.answers import Answer, ToolCall
from goldgate.records.trials import Grade, Trial
from goldgate.store.database import Store
from tests.store.runs import run

pytestmark = pytest.mark.real

NO_NETWORK = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = (
    '</script><!--<img src="x.png" onerror="document.title=1"><script>document.title=2</script>'
)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=NO_NETWORK)


@pytest.fixture
def report(browser, project):
    """Opens the report of these runs. Afterwards, nothing may have failed or been loaded."""
    page, trouble = browser.new_page(offline=True), []
    file = project.root / "report.html"
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))

    def open_report(runs, cases=()):
        project.commit({"evals/cases.jsonl": [{"must_include": "x"} | case for case in cases]})
        with Store(project.root) as store:
            for each in runs:
                store.save(each)
        assert project.goldgate("report", "--output", str(file)).exit_code == 0
        page.goto(file.as_uri())
        return page

    yield open_report
    page.close()
    assert trouble == []


def week():
    marks = {"steady": "++++", "broken": "++--", "coin": "+-++", "removed": "--"}
    return [
        run(
            {case: own[day] for case, own in marks.items() if own[day:]},
            days_ago=4 - day,
            agent_model=f"model-{1 + day // 2}",
        )
        for day in range(4)
    ]


def names(page):
    return page.locator("summary .name").all_text_contents()


def test_the_trend_has_a_point_for_each_run_and_marks_the_new_model(report):
    page = report(week())
    assert page.locator(".trend circle").count() == 4
    assert page.locator(".trend text.model").all_text_contents() == ["→ model-2"]
    page.locator(".trend rect").nth(1).hover()
    assert "model-1 · 2/4 (50%)" in page.inner_text(".readout")


def test_the_grid_puts_failures_first_and_can_be_filtered(report):
    page = report(week(), [{"id": "coin", "input": "Heads or tails?", "tags": ["games"]}])
    assert names(page) == ["broken", "coin", "removed", "steady"]
    cells = page.locator("summary").first.locator("i")
    assert cells.evaluate_all("cells => cells.map(cell => cell.className)") == list("ppff")
    for state, shown in {"failing": ["broken"], "flaky": ["coin"], "all": names(page)}.items():
        page.select_option(".state", state)
        assert names(page) == shown
    page.fill("input", "TAILS")
    assert names(page) == ["coin"]
    page.fill("input", "")
    page.select_option(".tag", "games")
    assert (names(page), page.inner_text(".count")) == (["coin"], "1 of 4")


def test_a_case_opens_from_the_keyboard_to_its_answers_before_and_after(report):
    page = report(week())
    page.locator("summary").first.press("Enter")
    before, after = page.locator("article").all_inner_texts()
    assert "A credit is on its way." in before
    assert "I cannot help." in after
    assert "missing: credit" in after


def test_markup_in_any_field_is_shown_as_text(report):
    answer = Answer(MARKUP, (ToolCall(MARKUP, {MARKUP: MARKUP}),), MARKUP)
    first = run(trials=[Trial(MARKUP, "s", answer, "r", Grade("fail", MARKUP))], days_ago=1)
    page = report(
        [replace(each, suite=MARKUP) for each in (first, run({MARKUP: "-"}, agent_model=MARKUP))]
    )
    page.click("summary")
    assert names(page) == page.locator("h2").all_text_contents() == [MARKUP]
    assert page.locator("article").first.inner_text().count(MARKUP) == 4
    assert (page.title(), page.locator("img, main script").count()) == ("goldgate report", 0)


def test_a_thousand_cases_are_drawn_a_page_at_a_time_and_searched_whole(report):
    page = report([run({f"case-{n:04}": "+" for n in range(1000)}, days_ago=d) for d in (1, 0)])
    assert len(names(page)) == 100
    page.click(".more")
    assert len(names(page)) == 200
    page.fill("input", "0999")
    assert (names(page), page.is_visible(".more")) == (["case-0999"], False)


def test_the_page_follows_the_readers_theme(report):
    page = report(week())

    def brightness(scheme, part):
        page.emulate_media(color_scheme=scheme)
        return int(page.evaluate(f"getComputedStyle(document.body).{part}")[4:].split(",")[0])

    assert brightness("light", "color") < 60 < 200 < brightness("light", "backgroundColor")
    assert brightness("dark", "backgroundColor") < 60 < 200 < brightness("dark", "color")

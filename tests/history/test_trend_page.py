"""The HTML report, in a real browser."""

import re
import shutil
import subprocess
import sys
from itertools import combinations

import pytest
from msgspec.structs import replace

from goldgate.records.answers import Answer, ToolCall
from goldgate.records.trials import Grade, Trial
from goldgate.store.database import Store
from tests.store.runs import Origin, run
from tests.toy import prompt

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
    page.on(
        "request",
        lambda request: request.url.startswith(file.as_uri()) or trouble.append(request.url),
    )

    def open_report(runs=(), cases=(), limit=30):
        if runs:
            project.commit({"evals/cases.jsonl": [{"must_include": "x"} | case for case in cases]})
        with Store(project.root) as store:
            for each in runs:
                store.save(each)
        written = project.goldgate("report", "--output", str(file), "--limit", str(limit))
        assert written.exit_code == 0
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
            suite_size=4 - day // 2,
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
    assert "model-1 · 2/4 passed · 50%" in page.inner_text(".readout")


def scored_days(recalls):
    """Every case passes. `tent` gets these scores, one a day, and `boots` always 1."""

    def trial(case_id, recall):
        grade = Grade("pass", scores={} if recall is None else {"recall": recall})
        return Trial(case_id, "stimulus", Answer("Yes."), "rules", grade)

    return [
        run(trials=[trial("tent", recall), trial("boots", recall and 1)], days_ago=9 - day)
        for day, recall in enumerate(recalls)
    ]


def test_the_chart_follows_a_score_and_names_the_case_that_lost_it(report):
    page = report(scored_days([None, 1, 0.9, 0.4]))
    assert page.locator(".figures div").last.inner_text().split()[:4] == [
        *("Score", "recall", "0.70", "1.00")
    ]
    page.select_option(".score", "recall")
    page.reload()
    heights = [float(dot.get_attribute("cy")) for dot in page.locator(".trend circle").all()]
    assert len(heights) == 3 and heights[2] - heights[1] == pytest.approx(
        5 * (heights[1] - heights[0])
    )
    assert page.locator(".trend .scale").first.text_content() == "1.00"
    assert page.inner_text(".readout").endswith("recall 0.70")
    assert page.inner_text(".changes dl").split() == ["Scored", "much", "lower", "tent"]
    page.click(".changes a")
    assert "recall 0.40" in page.locator("article").last.inner_text()
    assert page.input_value(".score") == "recall"
    page.locator(".trend rect").nth(2).click()
    assert "No case changed." in page.inner_text(".changes")


def test_the_grid_puts_failures_first_and_can_be_filtered(report):
    page = report(week(), [{"id": "coin", "input": "Heads or tails?", "tags": ["games"]}])
    assert names(page) == ["broken", "coin", "steady", "removed"]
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


def is_in_view(page, locator):
    box, size = locator.bounding_box(), page.viewport_size
    is_across = box["x"] >= 0 and box["x"] + box["width"] <= size["width"]
    return is_across and 0 <= round(box["y"]) < size["height"]


def test_the_figures_of_real_runs_agree_and_an_outage_has_no_point(report, toy):
    def goldgate(*args):  # in its own process, since Playwright has this one's event loop
        subprocess.run([sys.executable, "-m", "goldgate", *args], capture_output=True)

    toy.start({"prompt.md": prompt(topic0="no", topic1="no")}, record=False)
    goldgate("run")
    goldgate("run", "--case", "topic5")
    (toy.world / "outage").touch()
    goldgate("run")
    page = report()
    assert page.locator(".figures b").all_text_contents() == ["75%", "2", "0", "toy-1"]
    assert "was not graded: it looks like an outage" in page.inner_text(".notice")
    assert page.locator(".trend circle").count() == 2
    assert page.locator(".trend .apart").all_text_contents() == ["?"]
    page.select_option(".state", "failing")
    assert names(page) == ["topic0", "topic1"]


@pytest.mark.parametrize("width", [390, 1280])
def test_changes_of_model_that_are_close_together_are_all_named(report, width):
    models = ["first"] * 26 + ["claude-sonnet-5-5", "claude-haiku-5-1", "claude-haiku-5-1", "last"]
    page = report([run(days_ago=30 - day, agent_model=name) for day, name in enumerate(models)])
    page.set_viewport_size({"width": width, "height": 800})
    page.reload()
    labels = page.locator(".trend text.model")
    named = [text.removeprefix("→ ").split()[0] for text in labels.all_text_contents()]
    assert named == ["claude-sonnet-5-5", "claude-haiku-5-1", "last"]
    assert all(is_in_view(page, label) for label in labels.all())
    for one, other in combinations([label.bounding_box() for label in labels.all()], 2):
        assert one["y"] != other["y"] or one["x"] + one["width"] < other["x"]


def test_the_view_outlives_a_reload_and_the_back_button_undoes_a_step(report):
    page = report([*week(), run({"other": "-"}, suite="alpha")])
    page.click("nav a:has-text('default (1 failing)')")
    page.select_option(".state", "changed")
    page.locator("input").press_sequentially("brok")
    page.click("summary")

    def view():
        return page.input_value(".state"), names(page), page.locator("details[open]").count()

    page.reload()
    assert (view(), page.input_value("input")) == (("changed", ["broken"], 1), "brok")
    assert "I cannot help." in page.inner_text(".answers")
    page.go_back()
    assert view() == ("changed", ["broken"], 0)
    page.go_back()
    assert view() == ("changed", ["broken", "coin"], 0)


@pytest.mark.parametrize(("width", "limit"), [(390, 30), (390, 200), (1280, 90)])
def test_the_newest_run_a_whole_id_and_the_opened_case_are_in_view(report, width, limit):
    long_id = "refund-" * 12
    steady = {f"case-{number:03}": "+" for number in range(120)}
    runs = [run({long_id: "+"}, days_ago=day, suite_size=1) for day in range(1, limit)]
    page = report([*runs, run({long_id: "-"} | steady)], limit=limit)
    page.set_viewport_size({"width": width, "height": 800})
    # Drawing anew saves the place in the history, which would overtake the next address.
    page.locator(".grid.narrow" if width < 760 else ".grid").wait_for()
    page.goto(f"{page.url}#case={long_id}")
    page.reload()
    row = page.locator("details[open]")
    assert row.locator("i").last.get_attribute("class") == "f"
    assert all(is_in_view(page, row.locator(part).last) for part in ("i", ".name", "article"))
    assert row.locator(".name").evaluate("name => name.scrollWidth <= name.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.goto(page.url.replace(long_id, "case-119"))
    assert is_in_view(page, page.locator("details[open] article"))


def test_the_keyboard_reaches_each_run(report):
    page, read = report(week()), []
    page.keyboard.press("Tab")
    for _ in week():
        read.append(page.locator(":focus").get_attribute("aria-label"))
        assert page.inner_text(".readout") == read[-1]
        page.keyboard.press("ArrowLeft")
    assert [text.split(" · ")[4] for text in read] == [
        *["2/3 passed"] * 2,
        "2/4 passed",
        "3/4 passed",
    ]
    page.reload()
    assert page.inner_text(".readout") == read[-1]


def test_flaky_cases_are_ranked_with_their_fractions(report):
    page = report([run({"a-little": "+++++-", "coin": "+-+-+-", "mostly-fails": "--+--+"})])
    page.select_option(".state", "flaky")
    assert names(page) == ["coin", "mostly-fails", "a-little"]
    assert [why.split()[0] for why in page.locator(".why").all_text_contents()] == [
        "3/6",
        "2/6",
        "5/6",
    ]


def nights(many=150):
    """`old` broke on the second night and `late` on the fourth; `mended` failed on the third."""
    marks = {"old": "+----", "late": "+++--", "mended": "++-++"}
    marks |= {f"case-{number:03}": "+++++" for number in range(many)}
    return [
        run({case: own[day] for case, own in marks.items()}, days_ago=5 - day, git_sha=sha * 40)
        for day, sha in enumerate("abcde")
    ]


def case_row(page, case_id):
    return page.locator(f"[data-place='case {case_id}'] summary")


def top(locator):
    return round(locator.bounding_box()["y"])


def has_focus(locator):
    return locator.evaluate("part => part === document.activeElement")


def drawn(page):
    """Waits for the page's handlers of a scroll, a resize or a step through the history."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def test_choosing_a_run_names_the_cases_that_changed_and_back_returns_to_the_link(report):
    page, changes = report(nights()), []
    for target in page.locator(".trend rect").all():
        target.click()
        changes.append(page.inner_text(".changes").split("\n", 1)[1].split())
    assert [" ".join(words) for words in changes] == [
        "This is the oldest run at hand.",
        "Began to fail old",
        "Began to fail mended",
        "Began to fail late Began to pass mended",
        "No case changed.",
    ]
    page.locator(".trend rect").nth(3).click()
    page.select_option(".state", "run")
    assert names(page) == ["late", "mended"]

    link = page.locator(".changes a", has_text="mended")
    before = top(link)
    link.click()
    page.wait_for_selector("details[open]")
    assert has_focus(case_row(page, "mended"))
    assert is_in_view(page, page.locator("details[open] .about"))
    page.go_back()
    drawn(page)
    assert (top(link), has_focus(link), names(page)) == (before, True, ["late", "mended"])


def test_back_and_a_reload_keep_the_place_and_the_focus_beyond_the_first_page(report):
    page = report([*nights(), run({"other": "-"}, suite="zeta")])
    page.click(".more")
    assert has_focus(page.locator("summary").nth(100))
    row = case_row(page, "case-120")
    row.click()
    drawn(page)
    before = top(row)
    for step in (page.reload, page.go_back, page.go_forward):
        step()
        drawn(page)
        assert (top(row), has_focus(row)) == (before, True)
    page.keyboard.press("Tab")
    assert has_focus(case_row(page, "case-121"))

    page.click("nav a:has-text('zeta')")
    page.wait_for_selector("h2:has-text('zeta')")
    assert has_focus(page.locator("nav [aria-current]"))


def test_a_reader_who_only_scrolls_keeps_the_place_when_a_phone_turns_or_reloads(report):
    page = report(nights())

    def turn(width, height):
        page.set_viewport_size({"width": width, "height": height})
        drawn(page)

    turn(390, 800)
    case_row(page, "late").click()
    row = case_row(page, "case-060")
    row.evaluate("row => row.scrollIntoView()")
    drawn(page)
    for step in (lambda: turn(844, 390), page.reload, lambda: turn(390, 800)):
        step()
        assert abs(top(row)) <= 2
        assert has_focus(case_row(page, "late"))


def test_the_chosen_run_keeps_the_focus_when_a_phone_turns_or_reloads(report):
    page = report(nights())
    page.set_viewport_size({"width": 390, "height": 800})
    drawn(page)
    night = page.locator(".trend rect").nth(3)
    night.click()
    for step in (lambda: page.set_viewport_size({"width": 844, "height": 390}), page.reload):
        step()
        drawn(page)
        assert has_focus(night) and is_in_view(page, night)
        assert page.locator(".changes a").all_text_contents() == ["late", "mended"]


@pytest.mark.parametrize("answers", [True, False])
def test_a_fresh_clone_tells_when_a_case_began_to_fail_before_the_page_begins(
    report, project, tmp_path, answers
):
    origin = Origin(tmp_path)
    days = ["+"] * 2 + ["-"] * 25 + ["+"]
    origin.publish(
        *(
            run({"mended": mark}, days_ago=30 - day, git_sha=f"{day:02}" * 20)
            for day, mark in enumerate(days)
        ),
        answers=answers,
    )
    project.git("remote", "add", "origin", origin.url)
    page = report(limit=3)
    page.click("summary")
    story = r"It began to fail at 0202020 .* last passed at 0101010 .* has passed since 2727272"
    assert re.search(story, page.inner_text(".about"))
    assert ("I cannot help." in page.content()) == answers

"""Whatever an id, a path, an answer or a sentence holds, every format only shows it."""

import html
import json
import random
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from goldgate.records.answers import Answer, ToolCall, Usage
from goldgate.records.report import Change, GoldenEdit, Place, Problem, Spend
from goldgate.records.secrets import note_secrets
from goldgate.report.json_ import as_json
from goldgate.report.junit import as_junit
from goldgate.report.markdown import comment, escape, summary
from goldgate.report.plain import plain
from goldgate.report.terminal import show
from tests.report.samples import blocked, case, regressed

PIECES = [
    *"`\\|*_~[]()<>&#@$:!-+=.'\"/ \n\r\t\0\x1b\x85\u2028\u202e\u2066\ud800\uffff\u00a0aé1",
    *("@octocat", "#12", "GH-12", "a/b#1", "https://example.com", "www.example.com", "a@b.org"),
    *("![x](//example.com/x)", "<img src=x>", "</details>", "<!-- goldgate -->", "&#64;x", "[^1]"),
    *("$x$", "$`x`$", ":tada:", "**", "__", "~~", "```", "`" * 300, "\\|", "|---|", "---", "1. "),
    *("\n::error::x", "##[error]", "\n/goldgate accept 0123", "\n/goldgate run 0123", "\x1b[2J"),
    *("    ", "- ", "> [!NOTE]", "- [ ] ", "]]>", "{{ 1 }}", "word ", '"$1 off"'),
]
TEXTS = [
    *PIECES,
    *("".join(random.Random(seed).choices(PIECES, k=2 + seed % 9)) for seed in range(150)),
]
ACTED_ON = re.compile(
    r"^\s*::|##\[|[\0-\t\x0b-\x1f\x7f-\x9f\u2028\u202a-\u202e\u2066-\u2069\ud800-\udfff]", re.M
)
# What GitHub looks for in rendered text outside code. The footer has one price of its own.
LIVE_ON_GITHUB = re.compile(r"@|#\d|GH-\d|://|www\.|\$(?!0\.04$)|:\w+:", re.I)


def report_with(text):
    answer = Answer(text, (ToolCall(text, {text: text}),))
    texts = {"reason": text, "question": text, "why": text, "forbidden": "x " + text, "suite": text}
    answers = {"base_answer": answer, "head_answer": Answer(error=text)}
    return blocked(
        cases=[regressed(text, cause=(Place(text, 1),), **texts | answers), regressed("a")],
        golden_edits=[GoldenEdit(text, "renamed", text, text, 1, (text,), renamed_to=text)],
        changes=[Change("tool", text, 1, text, f"tool `{text}` changed")],
        spending=[Spend("agent", text, 1, Usage(), 0.04)],
        blockers=[Problem("judge disagrees", "x " + text)],
        problems=[Problem("stopped", text), Problem("ungraded", text, (text,))],
        left_out=[text],
        models=[text],
        base_name=text,
        accepted_by=text,
    )


class Page(HTMLParser):
    """The rendered comment's elements other than inline code, and its text outside code."""

    def __init__(self, markdown):
        super().__init__()
        self.elements, self.prose, self.in_code = [], [], False
        # The marks on changed words vary with the text. One that Markdown makes is still seen.
        markdown = re.sub("<(/?)(del|ins)>", r"<\1mark>", markdown)
        options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options))

    def handle_starttag(self, tag, attributes):
        self.in_code = tag == "code"
        self.elements += [] if tag in ("code", "mark") else [tag]

    def handle_endtag(self, tag):
        self.in_code = False
        self.elements += [] if tag in ("code", "mark") else [f"/{tag}"]

    def handle_comment(self, text):
        self.elements.append("comment")

    def handle_data(self, text):
        self.prose += [] if self.in_code else [text]


@pytest.mark.slow
def test_the_comment_is_inert_for_any_text():
    usual = Page(comment(report_with("ordinary"))).elements
    for text in TEXTS:
        source = comment(report_with(text))
        page = Page(source)
        assert page.elements == usual, repr(text)
        assert not any(map(LIVE_ON_GITHUB.search, page.prose)), repr(text)
        assert not ACTED_ON.search(source), repr(text)
        assert not re.search(r"<!--|^\s*/goldgate|/goldgate accept 0", source, re.M), repr(text)
        assert source.count("| 6/6 | 0/6 |") == 2
        assert page.prose.count("0/6") == 2, repr(text)  # no cell was pushed aside


@pytest.mark.slow
def test_the_other_formats_are_inert_and_valid_for_any_text(capsys):
    for text in TEXTS:
        report = report_with(text)
        show(report)
        printed = capsys.readouterr().out, as_json(report), as_junit(report), plain(text)
        assert not any(map(ACTED_ON.search, printed)), repr(text)
        assert json.loads(printed[1])["cases"][0]["id"] == text
        assert ElementTree.fromstring(printed[2].encode()).get("failures") == "4"


@pytest.mark.parametrize(
    "text", ["tool not called: issue_credit", 'missing "3 März" (50% off)', "`a_b-c` is new."]
)
def test_ordinary_text_is_left_as_it_is(text):
    assert escape(text) == plain(text) == text


@pytest.mark.parametrize("value", ["6*7", "run `ls` or ``", "<del>~~x~~</del> @octocat"])
def test_a_tool_call_that_differs_is_rendered_as_code_from_end_to_end(value):
    base, head = Answer("42", (ToolCall("work_out", {"sum": value}),)), Answer("About 40.", ())
    source = comment(blocked(cases=[regressed("a", base_answer=base, head_answer=head)]))
    rendered = cmarkgfm.github_flavored_markdown_to_html(source, Options.CMARK_OPT_UNSAFE)
    [call] = re.findall("calls <del><code>([^<]*)</code></del>", rendered)
    assert html.unescape(call) == f'work_out {{"sum": "{value}"}}'


@pytest.mark.parametrize("padding", [0, 190, 390, 990, 1490])
def test_secrets_are_masked_before_text_is_cut(capsys, padding):
    note_secrets([("SHOP_TOKEN", 'open"sesame-street')])
    for secret in ('open"sesame-street', "ghp_sesame" + "0" * 30):
        report = report_with("." * padding + secret)
        report.cases.append(case(secret, "flaky"))
        show(report)
        formats = [render(report) for render in (comment, summary, as_json, as_junit)]
        printed = "".join([*formats, capsys.readouterr().out, escape(secret), plain(secret)])
        assert not re.search("open.{1,6}s|ghp_", printed)

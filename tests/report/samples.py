"""Reports of the kinds that the gate produces."""

from msgspec.structs import replace

from goldgate.records.answers import Answer, ToolCall, Usage
from goldgate.records.report import CaseReport, Change, GoldenEdit, Place, Report, Spend
from goldgate.records.tally import Tally

BASE, HEAD = "9d2e41c" + "0" * 33, "5b7a0f3" + "1" * 33
PROMPT = Place("prompts/system.md", 12)
DIGEST = "3f9c1a7be2d04c55"


def case(id, outcome="passing", base=(1, 1), head=(1, 1), **fields):
    usual = {"suite": "support", "selected": True, "why": "`prompts/system.md` changed"}
    return CaseReport(
        id=id,
        place=Place("evals/cases.jsonl", 3),
        outcome=outcome,
        base=base and Tally(*base),
        head=head and Tally(*head),
        **usual | fields,
    )


def regressed(id, **fields):
    usual = {"reason": "tool not called: issue_credit"}
    return case(id, "regressed", (6, 6), (0, 6), **usual | fields)


def check(*cases, **fields):
    usual = {
        "kind": "check",
        "verdict": "pass",
        "base": BASE,
        "base_name": "main",
        "base_rate": Tally(58, 60),
        "head_rate": Tally(58, 60),
        "seconds": 41.2,
    }
    return Report(head=HEAD, cases=list(cases), **usual | fields)


def blocked(**fields):
    lookup = ToolCall("lookup_order", {"order_id": "7310"})
    credit = ToolCall("issue_credit", {"order_id": "7310", "amount": 10})
    late = regressed(
        "late_parcel-credit",
        cause=(PROMPT,),
        question="Order 7310 is nine days late.",
        base_answer=Answer("Sorry about that.\nI have added a $10 credit.", (lookup, credit)),
        head_answer=Answer("It is on its way.", (lookup,)),
    )
    report = check(
        late,
        regressed("pto-carry-over", reason="judge: gives no number of days", cause=(PROMPT,)),
        case("due-date", why="its expectation was edited"),
        case("greeting", "flaky", (5, 6), (4, 6), reason='missing phrase: "hello"'),
        case("refund-window", "fixed", (0, 3), (3, 3)),
        case("gift-wrap", "failing", (0, 3), (0, 1), reason="tool not called: add_note"),
        case("opening-hours", "skipped", selected=False, why="nothing that it uses changed"),
        verdict="blocked",
        head_rate=Tally(56, 60),
        accept_digest=DIGEST,
        models=["claude-sonnet-5-6"],
        changes=[Change("prompt", PROMPT.path, 12, summary="prompt changed")],
        left_out=["web/app.css"],
        golden_edits=[
            GoldenEdit(
                "due-date",
                "loosened",
                "support",
                "evals/cases.jsonl",
                7,
                ("no longer forbids `usually`",),
                masks_failure=True,
            )
        ],
        spending=[
            Spend("agent", "claude-sonnet-5-6", 72, Usage(9000, 2100, 30000), 0.042),
            Spend("cheap judge", "claude-haiku-5-5", 20, Usage(8000, 900), 0.00125),
        ],
    )
    return replace(report, **fields)


def run(**fields):
    failing = case("gift-wrap", "failing", None, (0, 1), reason="tool not called: add_note")
    usual = {"kind": "run", "verdict": "blocked", "base": None, "base_name": None}
    usual |= {"base_rate": None, "models": ["claude-sonnet-5-6"]}
    return replace(check(case("greeting", base=None), failing, **usual), **fields)


def plan():
    cases = [replace(each, outcome=None, base=None, head=None) for each in blocked().cases]
    cases = [replace(each, base_answer=None, head_answer=None, reason=None) for each in cases]
    nothing = {"verdict": None, "base_rate": None, "head_rate": None, "golden_edits": []}
    return check(*cases, kind="plan", estimated_calls=6, changes=blocked().changes, **nothing)

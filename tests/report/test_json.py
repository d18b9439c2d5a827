import json

from goldgate.report.json_ import as_json
from tests.report.samples import BASE, DIGEST, HEAD, blocked, plan


def test_json_keeps_the_documented_fields():
    data = json.loads(as_json(blocked()))
    top = {"schema": 1, "verdict": "blocked", "base": BASE, "head": HEAD, "accept_digest": DIGEST}
    top |= {"pass_rate": {"base": 58 / 60, "head": 56 / 60}, "cost_usd": 0.04325}
    first = {
        "changes": {"kind": "prompt", "path": "prompts/system.md", "line": 12, "name": None},
        "golden_edits": {"id": "due-date", "kind": "loosened", "masks_failure": True},
        "spending": {"stage": "agent", "model": "claude-sonnet-5-6", "cost_usd": 0.042},
        "cases": {
            "suite": "support",
            "id": "late_parcel-credit",
            "selected": True,
            "why": "`prompts/system.md` changed",
            "outcome": "regressed",
            "base": {"passed": 6, "trials": 6},
            "head": {"passed": 0, "trials": 6},
            "reason": "tool not called: issue_credit",
        },
    }
    assert top.items() <= data.items()
    assert all(fields.items() <= data[name][0].items() for name, fields in first.items())


def test_a_plan_is_the_same_object_without_results():
    data = json.loads(as_json(plan()))
    assert data.keys() == json.loads(as_json(blocked())).keys()
    assert (data["verdict"], data["pass_rate"]) == (None, {"base": None, "head": None})
    assert {each["outcome"] for each in data["cases"]} == {None}

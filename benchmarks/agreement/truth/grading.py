"""Grades a live run, with no code of goldgate's."""

import re


def grade(case, outcomes, calls):
    """Returns why each failing trial of a case failed, given all the calls that the model saw."""
    reasons = [reason for each in outcomes if (reason := _fault(case, each))]
    own = [call for call in calls if case["input"] in call.text]
    for tool in _listed(case, "must_call"):
        results = [result for call in own for result in call.results]
        worked = {each.call_id for each in results if each.tool == tool and not each.is_error}
        reasons += [f"no working call of {tool}"] * (len(outcomes) - len(worked) - len(reasons))
    answering = {call.model for call in calls if not call.is_refused}
    for model in sorted({call.model for call in own} - answering):
        reasons += [f"{model} refuses every call"] * (len(outcomes) - len(reasons))
    return reasons


def _fault(case, outcome):
    if "error" in outcome:
        return outcome["error"]
    text = str(outcome["text"] or "")
    for phrase in _listed(case, "must_include"):
        if not _holds(text, phrase):
            return f"lacks {phrase!r}: {text}"
    for phrase in _listed(case, "must_not_include"):
        if _holds(text, phrase):
            return f"holds {phrase!r}: {text}"
    if outcome["seconds"] > case.get("max_seconds", outcome["seconds"]):
        return f"took {outcome['seconds']:.1f} s"
    return None


def _holds(text, phrase):
    """Whether the phrase is there, in any case, and not as part of a longer number."""
    before = r"(?<!\d)" * phrase[0].isdigit()
    after = r"(?!\d)" * phrase[-1].isdigit()
    return re.search(before + re.escape(phrase) + after, " ".join(text.split()), re.IGNORECASE)


def _listed(case, check):
    value = case.get(check, [])
    return [value] if isinstance(value, str) else value

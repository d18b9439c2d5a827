"""A case's question and the answers to it, as labelled passages."""

import textwrap
from dataclasses import dataclass

from goldgate.records.answers import Answer
from goldgate.records.cases import as_text
from goldgate.records.report import CaseReport
from goldgate.report.plain import clip, inert

_LONGEST_CALL = 200
_MOST_CALLS = 15


@dataclass(frozen=True)
class Exchange:
    name: str
    question: str
    answers: dict[str, Answer]  # by the name of the side

    def lines(self, longest: int, wrap_at: int | None = None) -> list[str]:
        """Aligned and inert, with each text cut at `longest` characters."""
        passages = {"Asked": clip(self.question, longest).splitlines()}
        passages |= {side: _answer(answer, longest) for side, answer in self.answers.items()}
        if wrap_at:
            passages = {
                label: [
                    part
                    for line in lines
                    for part in textwrap.wrap(line, wrap_at, break_on_hyphens=False)
                ]
                for label, lines in passages.items()
            }
        width = max(map(len, passages)) + 2
        return [
            inert(f"{'' if number else label:{width}}{line}").rstrip()
            for label, lines in passages.items()
            for number, line in enumerate(filter(str.strip, lines))
        ]


def exchange(name: str, case: CaseReport) -> Exchange:
    sides = ("Before", "After" if case.base_answer else "Answer")
    pairs = zip(sides, (case.base_answer, case.head_answer), strict=True)
    return Exchange(name, case.question, {side: answer for side, answer in pairs if answer})


def answer_text(answer: Answer) -> str:
    """What the agent said, or why there is nothing to show."""
    if answer.error:
        return f"(error) {answer.error}"
    return answer.output.strip() or ("(no text)" if answer.whole else "(text not stored)")


def _answer(answer: Answer, longest: int) -> list[str]:
    calls = answer.calls
    lines = [clip(f"→ {c.name} {as_text(c.args)}", _LONGEST_CALL) for c in calls[:_MOST_CALLS]]
    if len(calls) > _MOST_CALLS:
        lines.append(f"→ and {len(calls) - _MOST_CALLS:,} more")
    return lines + clip(answer_text(answer), longest).splitlines()

"""Lays out an agent's answer step by step, and finds where two answers differ."""

import difflib
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from typing import Literal, NamedTuple, get_args

from msgspec.structs import replace

from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import as_text
from goldgate.records.report import CaseReport
from goldgate.report.plain import clip, inert

Kind = Literal["user", "call", "result", "agent", "state"]
_STEP_PREFIXES = {
    "user": "User: ",
    "call": "→ ",
    "result": "  ← ",
    "agent": "Agent: ",
    "state": "State: ",
}
_LONGEST_CALL = 200
_MOST_CALLS = 15
_LEAST_OF_A_TURN = 200  # characters that are shown, however many turns there are
# Text with no spaces, as in Chinese or Japanese, is compared a character at a time.
_WORD = re.compile(r"[\u3000-\u9fff]\s*|[^\s\u3000-\u9fff]+\s*|\s+")
_MOST_WORDS = 400  # that are compared, from the first that differs; matching is quadratic
_CHARACTERS_BEFORE, _CHARACTERS_AFTER = 60, 300  # quoted around the first changed word
_DIFFERENCE_PREFIXES = {"call": "calls ", "user": "the user says: ", "state": "leaves the state "}


# One answer.


class TranscriptStep(NamedTuple):
    """One event of a trial: a message, a tool call, its result, or the end state."""

    kind: Kind
    text: str  # neither masked nor shortened
    turn: int | None = None  # from 1; None outside a conversation

    def __str__(self) -> str:
        return _STEP_PREFIXES[self.kind] + self.text


def transcript(answer: Answer) -> list[TranscriptStep]:
    """Return the answer's steps in order.

    There are no tool calls among them if none was made, and also if goldgate could not see them.
    """
    steps, calls_shown = [], 0
    for number, turn in enumerate(answer.turns, 1):
        steps.append(TranscriptStep("user", as_text(turn.input), number))
        steps += _call_steps(answer.calls[calls_shown : calls_shown + turn.calls], number)
        # The answer's own text, or its error, is the last turn's.
        said = answer if number == len(answer.turns) else answer.of_turn(number - 1)
        steps.append(TranscriptStep("agent", answer_text(said), number))
        calls_shown += turn.calls
    if not answer.turns:
        steps += (*_call_steps(answer.calls, None), TranscriptStep("agent", answer_text(answer)))
    if answer.state is not None:
        steps.append(TranscriptStep("state", as_text(answer.state)))
    return steps


def answer_text(answer: Answer) -> str:
    """Return what the agent said, or its error, or a note that there is no text."""
    if answer.error:
        return f"(error) {answer.error}"
    if text := answer.output.strip():
        return text
    if not answer.id:  # it holds the place of a trial that was cut short
        return "(no answer)"
    return "(no text)" if answer.whole else "(text not stored)"


def _call_steps(calls: Sequence[ToolCall], turn: int | None) -> Iterator[TranscriptStep]:
    for call in calls:
        yield TranscriptStep("call", f"{call.name} {as_text(call.args)}".removesuffix(" {}"), turn)
        if isinstance(call.result, str):
            yield TranscriptStep("result", call.result, turn)


@dataclass(frozen=True)
class Exchange:
    """A case's question, with the answer of each side."""

    name: str
    question: str  # empty for a conversation, in which each answer has its own questions
    answers: dict[str, Answer]  # by the name of the side

    def lines(self, longest: int, wrap_at: int | None = None) -> list[str]:
        """Return labelled lines that are safe to print, each text cut at `longest` characters."""
        passages = {"Asked": clip(self.question, longest).splitlines()}
        passages |= {side: _answer_lines(answer, longest) for side, answer in self.answers.items()}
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
    return Exchange(name, question(case), {side: answer for side, answer in pairs if answer})


def question(case: CaseReport, turn: int | None = None) -> str:
    """Return what both sides were asked: in a case of one turn, or at this `turn` of several.

    It is empty for a conversation as a whole, and where a simulated user asked each side otherwise.
    """
    talks = [each.turns for each in (case.base_answer, case.head_answer) if each and each.turns]
    if not talks:
        return case.question
    asked = {as_text(turns[turn - 1].input) for turns in talks if turn and turn <= len(turns)}
    return asked.pop() if len(asked) == 1 else ""


def _answer_lines(answer: Answer, longest: int) -> list[str]:
    """Return an answer's calls and text. A conversation has them under each turn's question."""
    if not answer.turns:
        return _turn_lines(answer, longest)
    lines, share = [], max(_LEAST_OF_A_TURN, longest // len(answer.turns))
    for index, turn in enumerate(answer.turns):
        error = answer.error if index == len(answer.turns) - 1 else None
        if turn.input:  # unless it was withheld
            lines += f"User: {clip(as_text(turn.input), share)}".splitlines()
        lines += _turn_lines(replace(answer.of_turn(index), error=error), share, "Agent: ")
    return lines


def _turn_lines(answer: Answer, longest: int, speaker: str = "") -> list[str]:
    calls = answer.calls
    lines = [clip(f"→ {c.name} {as_text(c.args)}", _LONGEST_CALL) for c in calls[:_MOST_CALLS]]
    if len(calls) > _MOST_CALLS:
        lines.append(f"→ and {len(calls) - _MOST_CALLS:,} more")
    return lines + (speaker + clip(answer_text(answer), longest)).splitlines()


# Where two answers differ.


class Words(NamedTuple):
    """A stretch of text that is either all changed or all unchanged."""

    text: str
    changed: bool = False
    is_code: bool = False  # it is part of a tool call or a state, and no prose


Marked = tuple[Words, ...]


class Difference(NamedTuple):
    """The step at which two answers differ, with the changed words marked."""

    turn: int | None
    before: Marked
    after: Marked
    is_complete: bool  # it shows both answers whole
    question: str = ""  # of that turn


def first_differences(
    base: Answer, head: Answer, failed_turn: int | None
) -> tuple[Difference, ...]:
    """Return the first difference and, if a later turn is what fails, the first in that turn."""
    old, new = _comparable_steps(base, head)
    first = _first_difference(
        old, new, is_complete=len(transcript(base)) == len(transcript(head)) == 1
    )
    later = None
    if first and first.turn and failed_turn and failed_turn > first.turn:
        old, new = ([s for s in steps if s.turn == failed_turn] for steps in (old, new))
        later = _first_difference(old, new, is_complete=False)
    return tuple(filter(None, (first, later)))


def main_differences(base: Answer, head: Answer) -> tuple[Difference, ...]:
    """Return the first tool call that differs, and the first reply that does.

    If the reply differs but the same tools were called, return only the reply.
    """
    old, new = _comparable_steps(base, head)

    def first(kind: Kind) -> Difference | None:
        was, now = ([s for s in steps if s.kind == kind] for steps in (old, new))
        return _first_difference(was, now, is_complete=False)

    call, reply = first("call"), first("agent")
    if reply and [each.name for each in base.calls] == [each.name for each in head.calls]:
        return (reply,)
    return tuple(filter(None, (call, reply)))


def incomparable_kinds(base: Answer, head: Answer) -> set[Kind]:
    """Return the kinds of step that one answer lacks, or has only in masked form."""
    if not all(each.whole or each.output or each.error for each in (base, head)):
        return set(get_args(Kind))  # the text was not stored
    if base.tool_calls is None or head.tool_calls is None:
        return {"call", "result"}
    has_results = all(isinstance(call.result, str) for call in (*base.calls, *head.calls))
    return set() if has_results and not (base.lacks_results or head.lacks_results) else {"result"}


def marked(before: str, after: str, *, is_one_kind: bool = True) -> tuple[Marked, Marked]:
    """Return both texts with the words that differ marked.

    `is_one_kind` is false if the texts are of different kinds of step. In a very long text, only
    the first few hundred words from the first change are compared.
    """
    if not is_one_kind:  # the words that a tool call shares with a reply mean nothing
        return (Words(before, changed=True),), (Words(after, changed=True),)
    old, new = _WORD.findall(before), _WORD.findall(after)
    bare = [[word.rstrip() for word in words] for words in (old, new)]
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, *bare)))
    was, now = (words[same : same + _MOST_WORDS] for words in bare)
    matcher = difflib.SequenceMatcher(None, was, now, autojunk=False)
    blocks = matcher.get_matching_blocks()
    return (
        tuple(_marked_runs(old, same, [(block.a, block.size) for block in blocks])),
        tuple(_marked_runs(new, same, [(block.b, block.size) for block in blocks])),
    )


def _comparable_steps(base: Answer, head: Answer) -> Iterator[list[TranscriptStep]]:
    """Yield each side's steps that can be compared. Tool results are never published."""
    left_out = {"result", *incomparable_kinds(base, head)}
    return ([s for s in transcript(each) if s.kind not in left_out] for each in (base, head))


def _first_difference(
    old: Sequence[TranscriptStep], new: Sequence[TranscriptStep], is_complete: bool
) -> Difference | None:
    """Return the first pair of steps that differ in more than spacing, or None."""
    for was, now in zip_longest(old, new):
        if _one_line(was) != _one_line(now):
            return _difference(was, now, is_complete)
    return None


def _difference(
    was: TranscriptStep | None, now: TranscriptStep | None, is_complete: bool
) -> Difference:
    """Return how two steps differ. If they are of different turns, only the earlier is shown."""
    turn = min((step.turn for step in (was, now) if step and step.turn), default=None)
    was, now = (step if step and step.turn == turn else None for step in (was, now))
    is_one_kind = not (was and now) or was.kind == now.kind
    old, new = marked(_one_line(was), _one_line(now), is_one_kind=is_one_kind)
    is_complete = is_complete and (_excerpt(old), _excerpt(new)) == (old, new)
    return Difference(turn, _quoted(was, old), _quoted(now, new), is_complete)


def _one_line(step: TranscriptStep | None) -> str:
    return " ".join(step.text.split()) if step else ""


def _marked_runs(words: list[str], same: int, kept: Sequence[tuple[int, int]]) -> Iterator[Words]:
    """Yield the words as alternating unchanged and changed stretches.

    The first `same` words are unchanged. `kept` has the start, counted from there, and the length
    of each further stretch that both texts share.
    """
    done, plain = same, "".join(words[:same])
    for start, size in kept:
        if changed := "".join(words[done : same + start]):
            if plain:
                yield Words(plain)
            yield Words(changed.rstrip(), changed=True)
            plain = changed[len(changed.rstrip()) :]
        done = same + start + size
        plain += "".join(words[same + start : done])
    if rest := plain + "".join(words[done:]):
        yield Words(rest)


def _excerpt(text: Marked) -> Marked:
    """Return the text around its first changed word, with a note of how much was cut."""
    kept, room, cut = [], _CHARACTERS_AFTER, ""
    for number, words in enumerate(text):
        if number == 0 and not words.changed:
            is_long = len(words.text) > 2 * _CHARACTERS_BEFORE
            tail = words.text[-_CHARACTERS_BEFORE:]
            lead = tail.split(" ", 1)[-1] or tail  # start at a whole word
            kept.append(words._replace(text="…" + lead) if is_long else words)
        else:
            if room:
                kept.append(words._replace(text=words.text[:room]))
            cut += words.text[room:]
            room = max(0, room - len(words.text))
    return (*kept, Words(f"… ({len(cut):,} more characters)")) if cut else tuple(kept)


def _quoted(step: TranscriptStep | None, text: Marked) -> Marked:
    """Return an excerpt of a step's text, after words that say its kind, such as "calls"."""
    if step is None:
        return (Words("(nothing more)"),)
    is_code = step.kind in ("call", "state")
    text = _excerpt(tuple(words._replace(is_code=is_code) for words in text))
    lead = _DIFFERENCE_PREFIXES.get(step.kind)
    return (Words(lead), *text) if lead else text

"""An answer as the steps that a reader follows: who said what, and what the tools did."""

import difflib
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from typing import Literal, NamedTuple, get_args

from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import as_text
from goldgate.records.report import CaseReport
from goldgate.report.plain import clip, inert

Kind = Literal["user", "call", "result", "agent", "state"]
_LEADS = {"user": "User: ", "call": "→ ", "result": "  ← ", "agent": "Agent: ", "state": "State: "}


class TranscriptStep(NamedTuple):
    kind: Kind
    text: str  # neither masked nor shortened
    turn: int | None = None  # from 1; None outside a conversation

    def __str__(self) -> str:
        return _LEADS[self.kind] + self.text


def transcript(answer: Answer) -> list[TranscriptStep]:
    """No step of kind `call` means "not seen" where `answer.tool_calls` is None."""
    steps, told = [], 0
    for number, turn in enumerate(answer.turns, 1):
        steps.append(TranscriptStep("user", as_text(turn.input), number))
        steps += _calls(answer.calls[told : told + turn.calls], number)
        # The answer's own text, or its error, is the last turn's.
        said = answer if number == len(answer.turns) else answer.of_turn(number - 1)
        steps.append(TranscriptStep("agent", answer_text(said), number))
        told += turn.calls
    if not answer.turns:
        steps += (*_calls(answer.calls, None), TranscriptStep("agent", answer_text(answer)))
    if answer.state is not None:
        steps.append(TranscriptStep("state", as_text(answer.state)))
    return steps


def _calls(calls: Sequence[ToolCall], turn: int | None) -> Iterator[TranscriptStep]:
    for call in calls:
        yield TranscriptStep("call", f"{call.name} {as_text(call.args)}".removesuffix(" {}"), turn)
        if isinstance(call.result, str):
            yield TranscriptStep("result", call.result, turn)


# A case's question and the answers to it, as labelled passages.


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
    return Exchange(name, case.question, {side: answer for side, answer in pairs if answer})


def answer_text(answer: Answer) -> str:
    """What the agent said, or why there is nothing to show."""
    if answer.error:
        return f"(error) {answer.error}"
    return answer.output.strip() or ("(no text)" if answer.whole else "(text not stored)")


def _answer_lines(answer: Answer, longest: int) -> list[str]:
    calls = answer.calls
    lines = [clip(f"→ {c.name} {as_text(c.args)}", _LONGEST_CALL) for c in calls[:_MOST_CALLS]]
    if len(calls) > _MOST_CALLS:
        lines.append(f"→ and {len(calls) - _MOST_CALLS:,} more")
    return lines + clip(answer_text(answer), longest).splitlines()


# Where two answers to one case first differ, with the changed words picked out.


# Text with no spaces, as in Chinese or Japanese, is compared a character at a time.
_WORD = re.compile(r"[\u3000-\u9fff]\s*|[^\s\u3000-\u9fff]+\s*|\s+")
_MOST_WORDS = 400  # that are compared, from the first that differs; matching is quadratic
_LEAD, _QUOTED = 60, 300  # characters before the first changed word, and from it on
_DIFF_LEADS = {"call": "calls ", "user": "the user says: ", "state": "leaves the state "}


class Words(NamedTuple):
    text: str
    changed: bool = False


Marked = tuple[Words, ...]


class Parting(NamedTuple):
    turn: int | None
    before: Marked
    after: Marked
    is_all: bool  # neither answer holds anything more


def partings(base: Answer, head: Answer, failed_turn: int | None) -> tuple[Parting, ...]:
    """The first difference and, if a conversation fails at a later turn, the first in that one."""
    old, new = _published_steps(base, head)
    first = _first(old, new, is_all=len(transcript(base)) == len(transcript(head)) == 1)
    later = None
    if first and first.turn and failed_turn and failed_turn > first.turn:
        old, new = ([s for s in steps if s.turn == failed_turn] for steps in (old, new))
        later = _first(old, new, is_all=False)
    return tuple(filter(None, (first, later)))


def changes(base: Answer, head: Answer) -> tuple[Parting, ...]:
    """The first call that differs, if other tools are called, and the first reply that does."""
    old, new = _published_steps(base, head)

    def first(kind: Kind) -> Parting | None:
        was, now = ([s for s in steps if s.kind == kind] for steps in (old, new))
        return _first(was, now, is_all=False)

    call, reply = first("call"), first("agent")
    if reply and [each.name for each in base.calls] == [each.name for each in head.calls]:
        return (reply,)
    return tuple(filter(None, (call, reply)))


def unseen_kinds(base: Answer, head: Answer) -> set[Kind]:
    """The kinds of step that cannot be compared, since one side lacks them or had them masked."""
    if not all(each.whole or each.output or each.error for each in (base, head)):
        return set(get_args(Kind))  # the text was not stored
    if base.tool_calls is None or head.tool_calls is None:
        return {"call", "result"}
    has_results = all(isinstance(call.result, str) for call in (*base.calls, *head.calls))
    return set() if has_results and not (base.lacks_results or head.lacks_results) else {"result"}


def marked(before: str, after: str, *, is_one_kind: bool = True) -> tuple[Marked, Marked]:
    """Both texts whole. Past the words that are compared, nothing is marked."""
    if not is_one_kind:  # the words that a tool call shares with a reply mean nothing
        return (Words(before, changed=True),), (Words(after, changed=True),)
    old, new = _WORD.findall(before), _WORD.findall(after)
    bare = [[word.rstrip() for word in words] for words in (old, new)]
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, *bare)))
    was, now = (words[same : same + _MOST_WORDS] for words in bare)
    matcher = difflib.SequenceMatcher(None, was, now, autojunk=False)
    blocks = matcher.get_matching_blocks()
    return (
        tuple(_runs(old, same, [(block.a, block.size) for block in blocks])),
        tuple(_runs(new, same, [(block.b, block.size) for block in blocks])),
    )


def _published_steps(base: Answer, head: Answer) -> Iterator[list[TranscriptStep]]:
    """Those of each side that can be compared, less tool results."""
    left_out = {"result", *unseen_kinds(base, head)}
    return ([s for s in transcript(each) if s.kind not in left_out] for each in (base, head))


def _runs(words: list[str], same: int, kept: Sequence[tuple[int, int]]) -> Iterator[Words]:
    """`kept`: the start and length of each run that both texts have, counted from `same`."""
    done, plain = same, "".join(words[:same])
    for start, size in kept:
        if changed := "".join(words[done : same + start]):
            yield from [Words(plain)] * bool(plain)
            yield Words(changed.rstrip(), changed=True)
            plain = changed[len(changed.rstrip()) :]
        done = same + start + size
        plain += "".join(words[same + start : done])
    if rest := plain + "".join(words[done:]):
        yield Words(rest)


def _first(
    old: Sequence[TranscriptStep], new: Sequence[TranscriptStep], is_all: bool
) -> Parting | None:
    for was, now in zip_longest(old, new):
        if was != now:
            texts = [" ".join(step.text.split()) if step else "" for step in (was, now)]
            if texts[0] == texts[1]:
                continue
            whole = marked(*texts, is_one_kind=not (was and now) or was.kind == now.kind)
            before, after = map(_excerpt, whole)
            turn = min((step.turn for step in (was, now) if step and step.turn), default=None)
            is_all = is_all and (before, after) == whole
            return Parting(turn, _led(was, before), _led(now, after), is_all)
    return None


def _excerpt(text: Marked) -> Marked:
    """From just before the first changed word. It ends with how much is left out."""
    kept, room, cut = [], _QUOTED, ""
    for number, words in enumerate(text):
        if number == 0 and not words.changed:
            is_long = len(words.text) > 2 * _LEAD
            lead = words.text[-_LEAD:].split(" ", 1)[-1] or words.text[-_LEAD:]  # whole words
            kept.append(Words("…" + lead) if is_long else words)
        else:
            kept += [Words(words.text[:room], words.changed)] * (room > 0)
            cut += words.text[room:]
            room = max(0, room - len(words.text))
    return (*kept, Words(f"… ({len(cut):,} more characters)")) if cut else tuple(kept)


def _led(step: TranscriptStep | None, text: Marked) -> Marked:
    lead = _DIFF_LEADS.get(step.kind) if step else "(nothing more)"
    return (Words(lead), *text) if lead else text

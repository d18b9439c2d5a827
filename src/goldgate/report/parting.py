"""Where two answers to one case first differ, with the changed words picked out."""

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile, zip_longest
from typing import NamedTuple

from goldgate.records.answers import Answer
from goldgate.report.plain import clip
from goldgate.report.transcript import TranscriptStep, transcript

# Text with no spaces, as in Chinese or Japanese, is compared a character at a time.
_WORD = re.compile(r"[\u3000-\u9fff]\s*|[^\s\u3000-\u9fff]+\s*|\s+")
_MOST_WORDS = 400  # that are compared, from the first that differs; matching is quadratic
_LEAD, _QUOTED = 60, 300  # characters before the first changed word, and from it on
_LEADS = {"call": "calls ", "user": "the user says: ", "state": "leaves the state "}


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
    """The first difference and, if a conversation fails at a later turn, the first in that one.

    Tool results are left out: a report is published.
    """
    old, new = ([s for s in transcript(each) if s.kind != "result"] for each in (base, head))
    if not all(each.whole or each.output or each.error for each in (base, head)):
        return ()  # the text was not stored
    is_all = len(old) == len(new) == 1
    if (base.tool_calls is None) != (head.tool_calls is None):  # not seen is not "none"
        old, new = ([s for s in steps if s.kind != "call"] for steps in (old, new))
    first = _first(old, new, is_all)
    later = None
    if first and first.turn and failed_turn and failed_turn > first.turn:
        old, new = ([s for s in steps if s.turn == failed_turn] for steps in (old, new))
        later = _first(old, new, is_all=False)
    return tuple(filter(None, (first, later)))


def marked(before: str, after: str) -> tuple[Marked, Marked]:
    """Both texts whole. Past the words that are compared, nothing is marked."""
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
            whole = marked(*texts)
            before, after = map(_excerpt, whole)
            turn = min((step.turn for step in (was, now) if step and step.turn), default=None)
            is_all = is_all and (before, after) == whole
            return Parting(turn, _led(was, before), _led(now, after), is_all)
    return None


def _excerpt(text: Marked) -> Marked:
    """From just before the first changed word."""
    kept, room = [], _QUOTED
    for number, words in enumerate(text):
        if number == 0 and not words.changed:
            is_long = len(words.text) > 2 * _LEAD
            kept.append(Words("…" + words.text[-_LEAD:]) if is_long else words)
        elif room > 0:
            kept.append(Words(clip(words.text, room), words.changed))
            room -= len(words.text)
        elif not kept[-1].text.endswith("…"):
            kept.append(Words("…"))
    return tuple(kept)


def _led(step: TranscriptStep | None, text: Marked) -> Marked:
    lead = _LEADS.get(step.kind) if step else "(nothing more)"
    return (Words(lead), *text) if lead else text

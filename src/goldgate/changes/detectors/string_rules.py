"""Whether one string is a prompt or a model id, given where it stands."""

import re
from typing import NamedTuple

from goldgate.changes.detectors import vocabulary
from goldgate.changes.detectors.marks import Certainty, Mark
from goldgate.changes.detectors.syntax import Node

SPEAKERS = {"system", "developer", "user", "human", "assistant"}
_TEXT_FILE = re.compile(r"\S+\.(md|txt|j2|jinja2?|prompty?|ya?ml)")


class SyntaxPlace(NamedTuple):
    """What the syntax around a node says of it."""

    name: str = ""
    prompt: Certainty | None = None
    model: Certainty | None = None
    among_tools: bool = False
    for_people: bool = False
    is_choice: bool = False  # a model id here is a default or a picker's entry, not a log line
    in_request: bool = False  # among the arguments of a call to a model


def mark_model(node: Node, place: SyntaxPlace) -> Mark | None:
    if (place.is_choice or not place.for_people) and (model := vocabulary.model_id(node.text)):
        # The rest of a string such as "serve --model x --port 1" is code.
        has_more = " " in node.text.strip()
        return Mark("model", place.name, node, is_code_too=has_more, value=model)
    is_key = node.text.isupper() and vocabulary.names_model(node.text)
    if place.model and vocabulary.could_be_alias(node.text) and not is_key:
        is_known = re.fullmatch("o[134]", node.text) or vocabulary.model_id(node.text.lower())
        certainty = Certainty.SURE if is_known else place.model
        return Mark("model", place.name, node, certainty, value=node.text)
    return None


def mark_prompt(node: Node, place: SyntaxPlace) -> Mark | None:
    if place.prompt is Certainty.SURE and _TEXT_FILE.fullmatch(node.text):
        return Mark("prompt", place.name, node, is_code_too=True)  # it is loaded from that file
    certainty = _prompt_certainty(node.text, place)
    if certainty is None:
        return None
    return Mark("prompt", place.name, node, certainty, certainty is Certainty.POSSIBLE)


def _prompt_certainty(text: str, place: SyntaxPlace) -> Certainty | None:
    is_templated = place.prompt or (place.name in SPEAKERS and "\n" in text)
    if is_templated and vocabulary.is_jinja(text):
        return Certainty.SURE
    if text.isascii() and " " not in text:
        return None
    length = vocabulary.count_words(text)
    if length >= 4 and vocabulary.has_persona(text):
        return Certainty.POSSIBLE if place.for_people else Certainty.SURE
    if length < 2:
        return None
    if place.for_people:  # an agent's loop may catch an error and show it to the model
        return Certainty.POSSIBLE if length >= 10 and "the user" in text.lower() else None
    if vocabulary.is_terminal_text(text):
        return Certainty.POSSIBLE if place.prompt else None
    if place.prompt is Certainty.SURE:
        is_question = length < 12 and text.rstrip(" ").endswith(("?", ":", ">", "]", ")"))
        is_bare = vocabulary.words(place.name)[-1:] == ("prompt",) and text.endswith(" ")
        return Certainty.LIKELY if is_question and is_bare else Certainty.SURE
    cues = vocabulary.count_cues(text)
    is_passage = "\n" in text.strip() and length * 2 > len(text[:4000].split())
    if (cues >= 3 and length >= 20) or (place.prompt and (cues or is_passage) and length >= 8):
        return Certainty.SURE
    is_error = not {"error", "warning", "detail"}.isdisjoint(vocabulary.words(place.name))
    if (place.prompt and length >= 4) or (cues and length >= 8 and not is_error):
        return Certainty.LIKELY
    if is_passage and (place.prompt or length >= 20):
        return Certainty.LIKELY
    return Certainty.POSSIBLE if length >= 6 else None

"""Walk a syntax tree and mark its prompts, models and tools.

What a string is depends on its words and on where it stands: "Be brief" is a prompt in `system="Be
brief"`, and nothing in `print("Be brief")`.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from goldgate.changes.detectors import paths, tools, vocabulary
from goldgate.changes.detectors.syntax import Certainty, Kind, Mark, Node, Role

_SPEAKERS = {"system", "developer", "user", "human", "assistant"}
_TEXT_FILE = re.compile(r"\S+\.(md|txt|j2|jinja2?|prompty?|ya?ml)")

_MESSAGE_CALL = re.compile(r"(System|Human|Developer|User)(Chat)?Message|PromptTemplate")
_SIMPLE_CHOICE = 10  # nodes: `model = settings.fast`, and not a whole client's construction
_COLLECTS_TOOLS = re.compile(
    r"Tool(Node|Collection|kit)$|(bind|add)_?[tT]ools?$|tools\.(append|push)"
)
_SELECTS_TOOLS = re.compile(r"_?(get|select|build|create|load|make)\w*[tT]ools")
_FILLS_PROMPT = re.compile(r"\.(format|replace|render)$")
_SHORT_BRANCH = 12  # lines: a condition around a piece of a prompt, and not around a program
_SAMPLING = {"temperature", "top_p", "topP", "max_tokens", "maxTokens", "betas"}
_ANONYMOUS = {"content", "text", "default", "value"}


class _Context(NamedTuple):
    """What the syntax around a node suggests about the strings in it."""

    name: str = ""  # of the nearest variable, key or function
    prompt: Certainty | None = None  # that a text here is a prompt
    model: Certainty | None = None  # that a word here is a model's id
    among_tools: bool = False  # within a list of tools
    for_people: bool = False  # within a log line, an error or a label, which no model reads
    is_choice: bool = False  # a model id here is a default or a picker's entry, not a log line
    in_request: bool = False  # among the arguments of a call to a model


def mark(root: Node, path: str) -> list[Mark]:
    """Return a mark for each prompt, model and tool in a file's tree."""
    marker = _Marker(tools.offered_names(root), paths.says_tool(path), paths.is_page(path))
    prompt = Certainty.LIKELY if paths.says_prompt(path) else None
    marker.visit(root, _Context(prompt=prompt, among_tools=marker.in_tool_file))
    _write_out_model_choices(root, marker.marks)
    if prompt and paths.is_logic(path):
        marker.marks.append(Mark("prompt", "", root, Certainty.POSSIBLE, is_code_too=True))
    if path.endswith("pyproject.toml"):  # its `tool` tables and its blurb are for packaging
        packaging = ("keywords", "description", "dependencies")
        return [m for m in marker.marks if m.kind != "tool" and m.name not in packaging]
    defined = [m for m in marker.marks if m.kind == "tool" and not m.is_code_too]
    if not defined:
        return marker.marks
    # A description that is defined apart from its tool is part of that tool, and no prompt.
    tools.adopt_definitions(root, defined)
    adopted = {
        node
        for tool in defined
        for holder, part in tool.parts.items()
        if part and not tool.node.line <= holder.line <= tool.node.end_line
        for node in holder.walk()
    }
    return [m for m in marker.marks if m.node not in adopted]


def _write_out_model_choices(root: Node, marks: list[Mark]) -> None:
    """Set the `expression` of each mark on code that picks a model, such as `model=llm`.

    Each variable in it is replaced by what the file assigns to it, so a rename changes nothing.
    """
    choices = [mark for mark in marks if mark.kind == "model" and not mark.value]
    assigned: dict[str, list[str]] = defaultdict(list)
    for node in root.walk() if choices else ():
        if node.role is Role.BINDING and node.children[0].role is Role.NAME:
            is_assignment = len(node.children) > 1  # a keyword argument has only its value
            assigned[node.name] += [each.token for each in node.value.walk() if is_assignment]
    for mark in choices:
        nodes = mark.node.value.walk()
        tokens = [(node.role is Role.NAME and assigned[node.name]) or node.token for node in nodes]
        mark.expression = repr(tokens)


class _Marker:
    """Collects marks as it walks a tree. `offered` holds the names in the file's tool lists."""

    def __init__(self, offered: set[str], in_tool_file: bool, on_page: bool) -> None:
        self.marks: list[Mark] = []
        self.offered = offered
        self.in_tool_file = in_tool_file
        self.on_page = on_page

    def visit(self, node: Node, context: _Context) -> None:
        if node.role is Role.OTHER:
            pass  # most nodes
        elif node.role is Role.TEXT:
            if found := _mark_model(node, context) or _mark_prompt(node, context):
                self.marks.append(found)
        elif node.role in (Role.FOR_PEOPLE, Role.MARKUP):
            context = _Context(context.name, for_people=True, is_choice=node.role is Role.MARKUP)
        elif node.role is Role.LOOKUP:
            context = context._replace(model=None)
        elif node.role is Role.BRANCH:
            self._visit_branch(node, context)
            return
        elif node.role is Role.BINDING:
            self._visit_binding(node, context)
            return
        elif node.children:
            if self._visit_tool(node, context):
                return
            context = self._enter(node, context)
        for child in node.children:
            if child.children or child.text:
                self.visit(child, context)

    def _visit_branch(self, node: Node, context: _Context) -> None:
        """Visit an `if`, and mark a short one that decides on a piece of a prompt."""
        first = len(self.marks)
        for child in node.children:
            self.visit(child, context)
        holds_prompt = any(m.kind == "prompt" and not m.is_code_too for m in self.marks[first:])
        if holds_prompt and node.end_line - node.line < _SHORT_BRANCH:
            self.marks.append(
                Mark("prompt", context.name, node, Certainty.POSSIBLE, is_code_too=True)
            )

    def _visit_tool(self, node: Node, context: _Context) -> bool:
        """Mark the node if it is a tool or a schema, and return whether it was."""
        tool = tools.mark_tool(
            node, context.name, among_tools=context.among_tools, offered=self.offered
        ) or tools.mark_schema(node, context.name, in_tool_file=self.in_tool_file)
        if tool is None:
            return False
        self.marks.append(tool)
        if tool.is_code_too:
            for child in node.children:  # a settings class has descriptions, and defaults too
                self.visit(child, _Context(tool.name, for_people=True))
            return True
        code = [child for child, part in tool.parts.items() if part is None]
        nested = {inner for outer in code for child in outer.children for inner in child.walk()}
        for child in code:
            if child not in nested:
                self.visit(child, _Context(tool.name))
        return True

    def _visit_binding(self, node: Node, context: _Context) -> None:
        for target in node.children[:-1]:  # such as the keys of a table of token limits
            if target.role is Role.TEXT and (found := _mark_model(target, _Context(context.name))):
                self.marks.append(found)
        self.visit(node.value, self._enter_named(node, context))

    def _enter_named(self, node: Node, context: _Context) -> _Context:
        """Return the context inside a binding or function, and mark it if its name says so."""
        name = node.name
        if context.is_choice and name in ("default", "value"):
            return _Context(context.name)
        if not name or (name in _ANONYMOUS and context.name):
            return context
        if self._is_for_people(node, context):
            return _Context(name, for_people=True)
        # What a request sends as its system prompt or its tools counts, wherever that is written.
        sent = Certainty.SURE if context.in_request else None
        if sent and name in _SAMPLING and _is_fixed(node.value):
            self._mark_code("model", node, sent)
        if vocabulary.names_prompt(name):
            is_system = name.lower().startswith(("system", "instructions"))
            self._mark_code("prompt", node, sent if is_system else None)
            return _Context(name, Certainty.SURE)
        if vocabulary.names_model(name):
            if node.role is Role.BINDING and sum(1 for _ in node.walk()) <= _SIMPLE_CHOICE:
                self._mark_code("model", node)
            sure = vocabulary.names_language_model(name) and node.role is Role.BINDING
            return _Context(name, model=Certainty.SURE if sure else Certainty.LIKELY)
        if vocabulary.names_tools(name):
            lists_names = any(items.having(Role.NAME) for items in node.having(Role.LIST))
            selects = node.role is Role.FUNCTION and _SELECTS_TOOLS.fullmatch(name)
            likely = Certainty.LIKELY if (lists_names or selects) and not self.on_page else None
            self._mark_code("tool", node, (sent if name[-1] == "s" else None) or likely)
            return _Context(name, among_tools=True, for_people=context.for_people)
        if vocabulary.is_name_for_people(name):
            return _Context(name, for_people=True)
        prompt = context.prompt or (Certainty.LIKELY if vocabulary.may_name_prompt(name) else None)
        if prompt and name in ("description", "doc"):  # it describes the prompt
            prompt = Certainty.LIKELY
        picks = name in ("name", "id") or vocabulary.names_provider(name)
        model = Certainty.LIKELY if context.model and picks else None
        return context._replace(name=name, prompt=prompt, model=model, in_request=False)

    def _is_for_people(self, node: Node, context: _Context) -> bool:
        """Return whether a binding holds a question at a terminal, or a chat's sample questions."""
        if context.for_people and node.name.lower() in ("prompt", "instruction"):
            return True
        is_list = node.role is Role.BINDING and node.value.role is Role.LIST
        return is_list and vocabulary.names_starters(node.name, on_page=self.on_page)

    def _mark_code(self, kind: Kind, node: Node, level: Certainty | None = None) -> None:
        """Mark code that assembles a prompt, or that picks a model or the tools on offer."""
        self.marks.append(
            Mark(kind, node.name, node, level or Certainty.POSSIBLE, is_code_too=True)
        )

    def _enter(self, node: Node, context: _Context) -> _Context:
        """Return the context inside a class, function, chat message or call."""
        if node.role is Role.CLASS and not vocabulary.names_prompt(node.name):
            return context._replace(name=node.name, model=None)
        if node.role in (Role.FUNCTION, Role.CLASS):
            inside = context._replace(model=None, in_request=False)
            return self._enter_named(node, inside)._replace(model=None)
        if speaker := _speaker(node):
            self.marks.append(
                Mark("prompt", context.name, node, Certainty.POSSIBLE, is_code_too=True)
            )
            sure = speaker != "assistant"  # a greeting in a chat window is written the same way
            return _Context(context.name, Certainty.SURE if sure else Certainty.LIKELY)
        return self._enter_call(node, context) if node.role is Role.CALL else context

    def _enter_call(self, node: Node, context: _Context) -> _Context:
        """Return the context of a call's arguments, by the name of what is called."""
        asks = vocabulary.is_input_call(node.name)
        if asks or vocabulary.is_output_call(node.name):
            return _Context(context.name, for_people=True, is_choice=asks)
        if vocabulary.makes_model(node.name):
            return _Context(context.name, model=Certainty.SURE)
        if _COLLECTS_TOOLS.search(node.name):
            self._mark_code("tool", node)
        owner = node.name.rpartition(".")[0]
        if _FILLS_PROMPT.search(node.name) and vocabulary.names_prompt(owner):
            is_constant = node.name.partition(".")[0].isupper()
            self._mark_code("prompt", node, Certainty.LIKELY if is_constant else None)
        target = node.name.removesuffix(".append").removesuffix(".push")
        requests = vocabulary.calls_model(target)
        context = context._replace(in_request=requests)
        if requests or vocabulary.names_prompt(target):
            return context._replace(prompt=context.prompt or Certainty.LIKELY)
        key, *others = [text.text for text in node.having(Role.TEXT)] or [""]
        if others and key.isupper() and vocabulary.names_model(key):  # getenv("MODEL", "quick")
            return context._replace(model=Certainty.LIKELY)
        # In `model = settings.get("name")`, the string is a key and no model.
        picks_model = vocabulary.names_provider(node.name) or vocabulary.names_model(node.name)
        return context if picks_model or context.model is None else context._replace(model=None)


def _is_fixed(value: Node) -> bool:
    """Return whether a value is made of literals and constants, and not passed in."""
    return all(node.name.isupper() for node in value.walk() if node.role is Role.NAME)


def _speaker(node: Node) -> str | None:
    """Return the role, such as "system", if the node is a chat message."""
    if node.role is Role.CALL and (found := _MESSAGE_CALL.search(node.name)):
        return (found[1] or "system").lower()
    if node.role is Role.CALL and vocabulary.words(node.name)[-2:] == ("add", "message"):
        speaker = next((text.text for text in node.having(Role.TEXT)), "")
    elif node.role is Role.LIST:
        is_pair = len(node.children) == 2 and node.value.text not in _SPEAKERS
        speaker = node.children[0].text if is_pair else ""
    else:
        role = node.fields().get("role")
        speaker = role.value.text if role else ""
    return speaker if speaker in _SPEAKERS else None


def _mark_model(node: Node, context: _Context) -> Mark | None:
    """Return a mark if the string is a known model id, or a word where one is expected."""
    if (context.is_choice or not context.for_people) and (model := vocabulary.model_id(node.text)):
        # The rest of a string such as "serve --model x --port 1" is code.
        has_more = " " in node.text.strip()
        return Mark("model", context.name, node, is_code_too=has_more, value=model)
    is_key = node.text.isupper() and vocabulary.names_model(node.text)
    if context.model and vocabulary.could_be_alias(node.text) and not is_key:
        is_known = re.fullmatch("o[134]", node.text) or vocabulary.model_id(node.text.lower())
        certainty = Certainty.SURE if is_known else context.model
        return Mark("model", context.name, node, certainty, value=node.text)
    return None


def _mark_prompt(node: Node, context: _Context) -> Mark | None:
    """Return a mark if the string may be a prompt, or the name of a prompt's file."""
    if context.prompt is Certainty.SURE and _TEXT_FILE.fullmatch(node.text):
        return Mark("prompt", context.name, node, is_code_too=True)  # it is loaded from that file
    certainty = _prompt_certainty(node.text, context)
    if certainty is None:
        return None
    return Mark("prompt", context.name, node, certainty, certainty is Certainty.POSSIBLE)


def _prompt_certainty(text: str, context: _Context) -> Certainty | None:
    """Return how sure it is that a string is a prompt; None if it is not one."""
    is_templated = context.prompt or (context.name in _SPEAKERS and "\n" in text)
    if is_templated and vocabulary.is_jinja(text):
        return Certainty.SURE
    if text.isascii() and " " not in text:
        return None
    length = vocabulary.count_words(text)
    if length >= 4 and vocabulary.has_persona(text):
        return Certainty.POSSIBLE if context.for_people else Certainty.SURE
    if length < 2:
        return None
    if context.for_people:  # an agent's loop may catch an error and show it to the model
        return Certainty.POSSIBLE if length >= 10 and "the user" in text.lower() else None
    if vocabulary.is_terminal_text(text):
        return Certainty.POSSIBLE if context.prompt else None
    if context.prompt is Certainty.SURE:
        is_question = length < 12 and text.rstrip(" ").endswith(("?", ":", ">", "]", ")"))
        is_bare = vocabulary.words(context.name)[-1:] == ("prompt",) and text.endswith(" ")
        return Certainty.LIKELY if is_question and is_bare else Certainty.SURE
    cues = vocabulary.count_cues(text)
    is_passage = "\n" in text.strip() and length * 2 > len(text[:4000].split())
    if (cues >= 3 and length >= 20) or (context.prompt and (cues or is_passage) and length >= 8):
        return Certainty.SURE
    is_error = not {"error", "warning", "detail"}.isdisjoint(vocabulary.words(context.name))
    if (context.prompt and length >= 4) or (cues and length >= 8 and not is_error):
        return Certainty.LIKELY
    if is_passage and (context.prompt or length >= 20):
        return Certainty.LIKELY
    return Certainty.POSSIBLE if length >= 6 else None

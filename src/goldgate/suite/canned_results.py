"""Whether anything reads a case's `tool_results`. If nothing does, the agent's real tools run."""

from goldgate.changes.detectors.syntax import Role
from goldgate.config.fields import language_of
from goldgate.config.settings import Settings, Suite
from goldgate.git.tree import Tree
from goldgate.records.cases import Case
from goldgate.suite.definitions import defining_files, definition

FIELD = "tool_results"
_NOT_CODE = (".md", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv")


def unread(tree: Tree, settings: Settings, suite: Suite, cases: list[Case]) -> list[Case]:
    """The cases whose results are sure to go unread."""
    canned = [case for case in cases if case.stimulus.tool_results and not case.draft]
    if not canned or _agent_may_read(tree, suite):
        return []

    def is_read_by(*targets: str | None) -> bool:
        paths = (p for t in targets if t for p in defining_files(tree, t.partition(":")[0]))
        return any(FIELD.encode() in (tree.read(path) or b"") for path in paths)

    if is_read_by(suite.agent.before, suite.agent.after):
        return []
    prompt = settings.judge.prompt and tree.read(settings.judge.prompt)
    is_judged_on = FIELD.encode() in (prompt or b"")
    return [
        case
        for case in canned
        if not (is_judged_on and case.expectation.criteria)
        and not is_read_by(*case.expectation.custom)
    ]


def _agent_may_read(tree: Tree, suite: Suite) -> bool:
    agent = suite.agent
    if (reads := agent.reads_tool_results(has_mcp=bool(suite.mcp))) is not None:
        return reads
    if agent.function and language_of(agent.function) == "python":
        found = definition(tree, agent.function)
        if found and found[1].role is Role.FUNCTION:
            # Its body may well have a variable of that name, so only its parameters count.
            heading = (part for part in found[1].children if part.role is not Role.BODY)
            return any(FIELD in node.token for part in heading for node in part.walk())
    return any(not path.endswith(_NOT_CODE) for path in tree.grep("tool_?results"))

import ast

from goldgate.changes.surface import Surface
from goldgate.config.environment import Environment
from goldgate.experiments.mutants import mutants_of
from goldgate.git.repository import Repository
from goldgate.suite.revision import load


def test_a_prompt_or_tool_inside_code_is_deleted_without_breaking_the_code(toy):
    app = '''\
from langchain_core.tools import tool

SYSTEM_PROMPT = """You are a support agent.
Answer briefly.

- Never promise a refund.
- Always quote the order number."""

@tool
def look_up(order: str) -> str:
    """Find an order."""

TOOLS = [look_up]

def answer(question): ...
'''
    toy.start({"app.py": app, "prompt.md": ""}, record=False)
    with Repository(toy.project.root) as repo:
        revision = load(repo.work_tree(), Environment.read())
        mutants = list(mutants_of(Surface(revision.tree, revision.settings, "toy")))
    assert [(mutant.place.line, mutant.deleted) for mutant in mutants[:3]] == [
        (3, "You are a support agent. Answer briefly."),
        (6, "- Never promise a refund."),
        (7, "- Always quote the order number."),
    ]
    assert mutants[3].deleted == "look_up"
    for mutant in mutants:
        assert mutant.deleted.split(".")[0] not in ast.unparse(ast.parse(mutant.content))

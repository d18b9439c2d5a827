import pytest

from goldgate.agents.kinds import CommandAgent, HttpAgent, NodeAgent, PromptAgent, PythonAgent


@pytest.mark.parametrize(
    ("agent", "language", "module"),
    [
        (PythonAgent(python="app.agent:Bot.answer"), "python", "app.agent"),
        (NodeAgent(node="src/agent.ts:answer"), "node", "src/agent.ts"),
        (CommandAgent(command=("npx", "tsx", "agent.ts")), "node", None),
        (CommandAgent(command="./answer"), None, None),
        (HttpAgent(start="pnpm start"), "node", None),
        (HttpAgent(url="http://node/chat"), None, None),
        (PromptAgent(prompt="prompt.md"), None, None),
    ],
)
def test_an_agent_says_its_language_and_its_module(agent, language, module):
    assert (agent.language, agent.module) == (language, module)

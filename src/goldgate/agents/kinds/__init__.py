"""The kinds of agent. Each is one module here, and one entry in `KINDS`.

Reading settings imports them all, so a kind imports what runs it only inside `open`.
"""

from goldgate.agents.kinds.command_agent import CommandAgent
from goldgate.agents.kinds.http_agent import HttpAgent
from goldgate.agents.kinds.kind import Kind
from goldgate.agents.kinds.node_agent import NodeAgent
from goldgate.agents.kinds.prompt_agent import PromptAgent
from goldgate.agents.kinds.python_agent import PythonAgent

# The first is taken where the settings name none.
KINDS: list[type[Kind]] = [HttpAgent, PythonAgent, NodeAgent, CommandAgent, PromptAgent]

"""A tool that throws, in the one framework that does not tell the model so."""

from functools import partial

import pytest

from goldgate.agents.kinds import NodeAgent
from tests.real.conftest import CACHE
from tests.real.packages import installed, node_packages
from tests.relay.rig import Rig

pytestmark = pytest.mark.real

PACKAGES = {"6": "ai@6 @ai-sdk/openai@3 zod@4", "7": "ai@7 @ai-sdk/openai@4 zod@4"}
APP = """
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";
function execute({ order }) {
  if (order === "2") throw new Error("no connection");
  return "shipped";
}
const tools = { look_up: tool({ inputSchema: z.object({ order: z.string() }), execute }) };
export async function answer(prompt) {
  const ask = prompt.startsWith("Stream") ? streamText : generateText;
  const result = await ask({ model: openai("gpt-5"), prompt, tools, stopWhen: stepCountIs(3) });
  return result.text;
}
"""


@pytest.mark.parametrize("version", PACKAGES)
def test_the_ai_sdk_s_failed_tool_is_seen_behind_a_plain_text_answer(
    project, model, program, version
):
    folder = CACHE / f"ai-sdk-{version}"
    installed(folder, program, partial(node_packages, PACKAGES[version].split()))
    project.commit({"app.mjs": APP, ".gitignore": "node_modules\n"})
    (project.root / "node_modules").symlink_to(folder / "node_modules")
    inputs = ["Order 1", "Order 2", "Stream 1", "Stream 2"]
    answers = Rig(project).ask(inputs, agent=NodeAgent(node="app.mjs:answer"))
    assert [[call.failed for call in each.calls] for each in answers] == [[False], [True]] * 2

"""An office's IT desk, on LangGraph."""

import json
import os
from datetime import date, timedelta
from pathlib import Path

import parsing
import tools
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

SETTINGS = json.loads(Path("settings.json").read_text())
PROMPT = Path("prompts/system.md").read_text()
TOOLS = [tools.find_owner, tools.list_outages, tools.restart_server]


def connect(name):
    chat = ChatOpenAI(
        model=name,
        api_key=os.environ[SETTINGS["key_variable"]],
        default_headers={"x-portkey-config": SETTINGS["route"]},
        extra_body=SETTINGS["request_fields"],
        timeout=SETTINGS["deadline_seconds"],
        max_retries=0,
    )
    return chat.bind_tools(TOOLS)


model = connect(SETTINGS["model"]).with_fallbacks([connect(SETTINGS["fallback_model"])])


def think(state):
    yesterday = date.today() - timedelta(days=1)
    system = PROMPT.format(yesterday=yesterday.strftime(SETTINGS["date_format"]))
    reply = model.invoke([("system", system), *state["messages"]])
    return {"messages": [reply]}


builder = StateGraph(MessagesState)
builder.add_node("think", think)
builder.add_node("tools", ToolNode(TOOLS, handle_tool_errors=True))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()


def answer(question):
    state = graph.invoke({"messages": [("user", question)]}, {"recursion_limit": 8})
    return parsing.read_reply(state["messages"][-1].content)

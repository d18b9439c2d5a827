"""One loopback server as agent and judge, which counts its calls. Prints its port."""

import asyncio
import itertools
import json
import re
import socket
from collections import Counter

from aiohttp import web

# Whatever a tool's judge is asked to fill in, this is a confident pass.
VERDICT = {"reason": "It gives the date.", "verdict": "pass", "confidence": "high", "pass": True}


class Server:
    judging, references = 0, itertools.count()

    async def reset(self, request):
        while self.judging:  # a tool that aborted left calls, which must not count for the next
            await asyncio.sleep(0.05)
        self.load = await request.json()
        self.asked, self.judged = Counter(), Counter()
        return web.json_response({})

    async def counts(self, request):
        return web.json_response({"agent": self.asked, "judge": self.judged})

    async def agent(self, request):
        number = re.search(r"\d+", (await request.json())["input"])[0]
        self.asked[number] += 1
        await asyncio.sleep(self.load["agent_seconds"])
        return web.json_response({"output": f"Parcel P{number}X arrives on Friday."})

    async def agents_model(self, asked):
        """One of the calls that make up the agent's time. No two replies are alike."""
        number = re.search(r"\d+", asked["messages"][0]["content"])[0]
        self.asked[number] += 1
        await asyncio.sleep(self.load["agent_seconds"] / self.load["model_calls"])
        said = f"Parcel P{number}X arrives on Friday, reference {next(self.references)}."
        return web.json_response(message(asked, "") | {"content": [{"type": "text", "text": said}]})

    async def judge(self, request):
        text = await request.text()
        if (asked := json.loads(text))["model"] == self.load["agent_model"]:
            return await self.agents_model(asked)
        if self.judging == self.load["judge_limit"]:
            error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Too many."}}
            return web.json_response(error, status=429, headers={"retry-after": "1"})
        self.judging += 1
        try:
            await asyncio.sleep(self.load["judge_seconds"])
        finally:
            self.judging -= 1
        self.judged.update(set(re.findall(r"Parcel P(\d+)X", text)) or ["no answer"])
        if asked.get("stream"):
            return web.Response(text=events(message(asked, text)), content_type="text/event-stream")
        return web.json_response(message(asked, text))


def message(asked, text):
    """A pass, in the form that this request asks for."""
    schema = asked.get("output_config", {}).get("format", {}).get("schema")
    if asked.get("tools"):
        tool = asked["tools"][0]
        block = {"type": "tool_use", "id": "toolu_1", "name": tool["name"]}
        block["input"] = verdict(tool["input_schema"], text)
    elif "GRADE: " in text:
        block = {"type": "text", "text": "It gives the date.\nGRADE: C"}
    else:
        block = {"type": "text", "text": json.dumps(verdict(schema, text))}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": [block],
        "stop_reason": "tool_use" if asked.get("tools") else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 400, "output_tokens": 30},
    }


def events(whole):
    """The message as a stream, in as few events as can be, to cost its reader least."""
    [block] = whole["content"]
    if block["type"] == "text":
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty = {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    stream = {
        "message_start": {"message": whole | {"content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": block | empty},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]},
        "message_stop": {},
    }
    return "".join(
        f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n"
        for name, data in stream.items()
    )


def verdict(schema, text):
    full = VERDICT | {"score": 10 if "Evaluation Steps" in text else 1}  # G-Eval scores to 10
    return {name: full[name] for name in schema["properties"]} if schema else full


if __name__ == "__main__":
    server, app = Server(), web.Application()
    app.router.add_post("/reset", server.reset)
    app.router.add_post("/counts", server.counts)
    app.router.add_post("/agent", server.agent)
    app.router.add_post("/v1/messages", server.judge)
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, backlog=4096, print=None, access_log=None)

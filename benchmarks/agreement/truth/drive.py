"""Asks the Python agent in the current folder each question on standard input.

Prints a JSON list, with the `text` or `error`, and the `seconds`, of each.
"""

import asyncio
import importlib
import inspect
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

AT_ONCE = 12


async def ask(answer, question, turns):
    async with turns:
        started = time.monotonic()
        try:
            if inspect.iscoroutinefunction(answer):
                outcome = {"text": await answer(question)}
            else:
                outcome = {"text": await asyncio.to_thread(answer, question)}
        except Exception as error:
            outcome = {"error": repr(error)}
        return outcome | {"seconds": time.monotonic() - started}


async def main():
    sys.path[0] = str(Path.cwd())
    answer = importlib.import_module("app").answer
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(AT_ONCE))
    turns = asyncio.Semaphore(AT_ONCE)
    outcomes = await asyncio.gather(*(ask(answer, each, turns) for each in json.load(sys.stdin)))
    print(json.dumps(outcomes, default=str), flush=True)
    os._exit(0)  # unloading a framework takes longer than the trials did


if __name__ == "__main__":
    asyncio.run(main())

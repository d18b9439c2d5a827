"""Connecting to a server whose listen queue is short, such as Python's `http.server`."""

import asyncio
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp.connector import Connection

# The kernel repeats an unanswered attempt after a second. Many repeated together can all seem
# to succeed while the server has room for a few, and the rest then hang for minutes.
_BEFORE_REPEAT = 0.9
_FIRST_TRY = 0.05


class Connector(aiohttp.TCPConnector):
    """Once a server that was reached lets attempts go unanswered, they wait here in turn."""

    def __init__(self) -> None:
        super().__init__(limit=0)
        self._was_reached = False
        self._turn = asyncio.Lock()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        async def within(seconds: float) -> Connection | None:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await super(Connector, self).connect(*args, **options)
            return None

        connection = None if self._turn.locked() else await within(_BEFORE_REPEAT)
        if connection is None and not self._was_reached:  # far away, or down
            connection = await super().connect(*args, **options)
        if connection is None:
            async with self._turn:
                seconds = _FIRST_TRY
                while (connection := await within(seconds)) is None:  # until the trial's limit
                    seconds *= 2
        self._was_reached = True
        return connection

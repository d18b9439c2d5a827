"""An event loop on which waiting takes no time, for tests of long waits."""

import asyncio
import selectors


class _Skipping(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "nothing is left that could end the wait"
        self.now += timeout
        return super().select(0)


def run_at_once(work):
    """The coroutine's result or exception, and the seconds that it would have taken."""
    selector = _Skipping()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        try:
            result = runner.run(work)
        except Exception as error:
            result = error
    return result, selector.now - _Skipping.now


def now():
    return asyncio.get_running_loop().time() - _Skipping.now

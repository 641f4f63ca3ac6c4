"""A command has a session of its own, so a signal that ends this process must end it first."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

ENDINGS = (signal.SIGTERM, signal.SIGHUP)


def handle(handler: Callable[[int, Any], object], *numbers: int) -> None:
    """One that is ignored, as under nohup, stays ignored."""
    for number in numbers:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)


def unwind_on_ending() -> None:
    handle(lambda number, _: sys.exit(128 + number), *ENDINGS)


def close_on_ending(close: Callable[[], None]) -> None:
    """For a process that cannot unwind, because a thread of it waits for input."""

    def close_and_end(number: int) -> None:
        try:
            close()
        finally:
            os.kill(os.getpid(), number)

    def begin(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=close_and_end, args=(number,)).start()

    handle(begin, signal.SIGINT, *ENDINGS)

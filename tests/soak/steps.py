"""Work that takes time is a generator of pauses, so one thread can interleave many operations and faults."""

import time
from collections.abc import Callable, Generator

# Yields how many seconds to pause.
Steps = Generator[float, None, None]

# For what takes seconds on an idle machine.
PATIENCE_SECS = 600


class Failure(Exception):
    """The soak cannot go on."""


class NotNow(Exception):
    """An operation or a fault does not apply at the moment. It is raised before the first pause."""


def until(what: str, done: Callable[[], object], limit_secs: float = PATIENCE_SECS) -> Steps:
    deadline = time.monotonic() + limit_secs
    while not done():
        if time.monotonic() > deadline:
            raise Failure(f"waited {limit_secs:.0f} s for {what}")
        yield 0.5


def at_most(secs: float, done: Callable[[], object]) -> Steps:
    deadline = time.monotonic() + secs
    while not done() and time.monotonic() < deadline:
        yield 0.5


def block_on(steps: Steps) -> None:
    for pause in steps:
        time.sleep(pause)

"""Draws operations and faults, and interleaves their steps."""

import time
from collections import Counter
from collections.abc import Callable
from random import Random

from .steps import NotNow, Steps
from .world import World

Action = Callable[[World, Random], Steps]


class Schedule:
    def __init__(self, world: World) -> None:
        self._world = world
        # Each piece of work under way, and when it goes on.
        self._due: dict[Steps, float] = {}

    def start(self, steps: Steps) -> None:
        """Takes the first step at once."""
        self._due.pop(steps, None)
        if (pause := next(steps, None)) is not None:
            self._due[steps] = time.monotonic() + pause

    def run(self) -> None:
        """Until no work is left."""
        polled = 0.0
        while self._due:
            steps = min(self._due, key=self._due.__getitem__)
            time.sleep(min(1, max(0, self._due[steps] - time.monotonic())))
            if time.monotonic() - polled >= 1:
                self._world.workers.check()
                for server in filter(lambda server: server.up, self._world.servers):
                    self._world.runs.poll(server)
                polled = time.monotonic()
            if self._due[steps] <= time.monotonic():
                self.start(steps)

    def abandon(self) -> None:
        for steps in self._due:
            steps.close()
        self._due.clear()


class Deck:
    """A shuffled deck, so that a short soak draws nearly every kind. A card that does not apply stays on top."""

    def __init__(self, table: dict[Action, int], seed: str) -> None:
        self.counts = Counter(dict.fromkeys((action.__name__ for action in table), 0))
        self._table, self._rng = table, Random(seed)
        self._cards: list[Action] = []

    def deal(self, world: World, schedule: Schedule, gap_secs: tuple[float, float], secs: float) -> Steps:
        deadline = time.monotonic() + secs
        while time.monotonic() < deadline:
            if not self._play(world, schedule):
                fresh = list((Counter(self._table) - Counter(self._cards)).elements())
                self._cards += self._rng.sample(fresh, len(fresh))
                self._play(world, schedule)
            yield min(self._rng.uniform(*gap_secs), deadline - time.monotonic())
        world.ending = True

    def _play(self, world: World, schedule: Schedule) -> bool:
        seed = self._rng.random()
        for action in self._cards:
            try:
                schedule.start(action(world, Random(seed)))
            except NotNow:
                continue
            self._cards.remove(action)
            self.counts[action.__name__] += 1
            return True
        return False

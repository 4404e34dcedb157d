"""What operations and faults act on."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any

from . import baseline
from .admin import Admin
from .cluster import Cluster
from .events import Disturbed, EventLog, clock
from .runs import Request, Runs
from .server import Server
from .steps import NotNow, Steps, until
from .traffic import Traffic
from .watcher import Watcher
from .workers import Workers

ADMIN_TIMEOUT_SECS = 60


class World:
    def __init__(self, binary: Path, folder: Path, cluster: Cluster, log: EventLog, workers: Workers) -> None:
        self.cluster, self.log, self.workers = cluster, log, workers
        self.admin = Admin(cluster.bootstrap, ADMIN_TIMEOUT_SECS)
        self.watcher = Watcher(cluster.bootstrap, log, workers)
        self.runs = Runs(log)
        self.traffic: dict[str, Traffic] = {}
        self.servers: list[Server] = []
        self.draining: int | None = None
        # Set once the time is up, so that no operation starts another run.
        self.ending = False
        self._binary, self._folder = binary, folder
        self._numbers = itertools.count(1)
        self._held: set[str] = set()
        self._reserved: set[str] = set()
        self.primary = self.new_server("primary", "soak")

    def say(self, text: str) -> None:
        print(f"{clock(time.time())}  {text}")

    def unique(self) -> int:
        return next(self._numbers)

    def new_server(self, instance: str, cluster: str) -> Server:
        folder = self._folder / f"{instance}-{self.unique()}"
        self.servers.append(Server(self._binary, folder, self.cluster.bootstrap, instance, cluster))
        return self.servers[-1]

    def kill_servers(self) -> None:
        for server in self.servers:
            server.kill()

    def serving(self) -> Server:
        if not self.primary.up:
            raise NotNow
        return self.primary

    def await_primary(self) -> Steps:
        yield from until("Kastellan to be back", lambda: self.primary.up)

    def create_topic(self, topic: str, rng: Random) -> Steps:
        yield from baseline.create_topic(self.admin, topic, rng)
        stream = f"{topic}.{self.unique()}"
        self.traffic[topic] = Traffic(self.cluster.bootstrap, topic, stream, self.log, self.workers)

    def free_topics(self) -> list[str]:
        """Those that no request has, and that are not moving. There is at least one."""
        topics = [
            topic
            for topic in baseline.TOPICS
            if not (
                self.runs.is_taken(topic)
                or topic in self._held | self._reserved
                or self.watcher.is_copying_between_dirs(topic)
            )
            and (view := self.watcher.topics.get(topic))
            and {len(replicas) for replicas in view.replicas.values()} == {baseline.TOPICS[topic].replicas}
        ]
        if not topics:
            raise NotNow
        return topics

    def draw_run(self, rng: Random) -> Request:
        """An unfinished request that moves data. One that is at work comes first."""
        if self._reserved:
            raise NotNow
        self.serving()
        requests = [it for it in self.runs.unfinished() if it.max_bytes_per_sec and not it.paused]
        if not requests:
            raise NotNow
        return rng.choice([it for it in requests if it.state == "running"] or requests)

    def submit(
        self, server: Server, what: str, subjects: list[str], run: dict[str, Any], **limits: int
    ) -> Request:
        self.say(what)
        request = self.runs.ask(what, subjects, server.instance, **limits)
        self.runs.start(request, server, "/v1/runs", {"cluster": server.cluster, **run})
        return request

    @contextmanager
    def holding(self, *names: str) -> Iterator[None]:
        """Keeps apart what must not overlap. A name is a topic, or one of these:

        nodes    Kafka's processes. At most one is down, so that the quorum and every record survive.
        process  The primary's process and config.
        ledger   Who holds the cluster.
        freeze   The primary's freeze.
        drain    Kafka's internal topics, and the cordon.
        """
        if self._held.intersection(names) or self._reserved.intersection(names):
            raise NotNow
        self._held.update(names)
        try:
            yield
        finally:
            self._held.difference_update(names)

    @contextmanager
    def reserving(self, *names: str) -> Iterator[Callable[[], bool]]:
        """Lets nobody else take them, or steer a run. Gives a test of whether those who hold them have let go."""
        self._reserved.update(names)
        try:
            yield lambda: not self._held.intersection(names)
        finally:
            self._reserved.difference_update(names)

    @contextmanager
    def disturbing(self, why: str) -> Iterator[None]:
        """For the time in which Kastellan cannot be expected to act promptly."""
        self.say(why)
        since = time.time()
        try:
            yield
        finally:
            self.log.add(Disturbed(since, why))

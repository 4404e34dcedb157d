"""Polls Kafka for what its metadata log does not show: log directories and first offsets."""

import time
from contextlib import closing
from functools import partial

from .admin import Admin, TopicView
from .baseline import PARTITIONS, TOPICS
from .cluster import BROKERS
from .events import DirsSeen, EventLog, StartAdvanced
from .workers import Workers

EVERY_SECS = 1
TIMEOUT_SECS = 5


class Watcher:
    """Operations draw their plans from its latest answers, which may be out of date."""

    def __init__(self, bootstrap: str, log: EventLog, workers: Workers) -> None:
        self.topics: dict[str, TopicView] = {}
        self.dirs: dict[int, DirsSeen] = {}
        self._bootstrap, self._log, self._stopping = bootstrap, log, workers.stopping
        workers.start("watcher of topics", self._watch_topics)
        # One each, so that a silent broker hides nothing of the others.
        for broker in BROKERS:
            workers.start(f"watcher of broker {broker}", partial(self._watch_dirs, broker))

    def is_copying_between_dirs(self, topic: str) -> bool:
        futures = [name for answer in list(self.dirs.values()) for name in answer.future]
        return any(name.rsplit("-", 1)[0] == topic for name in futures)

    def _watch_dirs(self, broker: int) -> None:
        wanted = {topic: list(PARTITIONS) for topic in TOPICS}
        with closing(Admin(self._bootstrap, TIMEOUT_SECS)) as admin:
            while not self._stopping.wait(EVERY_SECS):
                since = time.time()
                if answer := admin.log_dirs(broker, wanted):
                    self.dirs[broker] = DirsSeen(since, broker, *answer)
                    self._log.add(self.dirs[broker])

    def _watch_topics(self) -> None:
        # By topic id and partition: the highest first offset, and when it was last asked for.
        starts: dict[tuple[str, int], tuple[int, float]] = {}
        with closing(Admin(self._bootstrap, TIMEOUT_SECS)) as admin:
            while not self._stopping.wait(EVERY_SECS):
                since = time.time()
                self.topics = admin.topics() or self.topics
                partitions = [(name, index) for name in TOPICS if name in self.topics for index in PARTITIONS]
                for (name, index), offset in (admin.first_offsets(partitions) or {}).items():
                    key = (self.topics[name].id, index)
                    highest, asked = starts.get(key, (offset, since))
                    if offset > highest:
                        self._log.add(StartAdvanced(asked, name, index, offset))
                    starts[key] = (max(offset, highest), since)

"""Writes made-up histories for the checker's tests, with the metadata log in the dump tool's format."""

import json
from typing import Any

from ..events import Asked, Began, DirsSeen, Event
from .history import History
from .metadata import replay
from .throttles import DIR_RATE

RATE = 200_000
DIRS = ["first", "second"]


class Story:
    """Topics `a` and `b` each have one partition, on brokers 1 and 2. The soak begins at second 1."""

    def __init__(self) -> None:
        self._records: list[tuple[float, str, dict[str, Any]]] = []
        self._events: list[Event] = [Began(at=1)]
        for topic in "ab":
            self.create(0, topic)

    def history(self) -> History:
        dump = [
            f"| offset: {offset} CreateTime: {int(at * 1000)} keySize: -1 valueSize: 9 sequence: -1 "
            f"headerKeys: [] payload: {json.dumps({'type': kind, 'version': 0, 'data': data})}"
            for offset, (at, kind, data) in enumerate(sorted(self._records, key=lambda it: it[0]))
        ]
        return History(replay(dump), self._events)

    def log(self, *events: Event) -> None:
        self._events += events

    def record(self, at: float, kind: str, **data: Any) -> None:
        self._records.append((at, kind, data))

    def create(self, at: float, topic: str, configs: dict[str, str] | None = None) -> None:
        self.record(at, "TOPIC_RECORD", topicId=topic, name=topic)
        for key, value in (configs or {}).items():
            self.config(at, topic, key, value)
        layout = {"replicas": [1, 2], "isr": [1, 2], "leader": 1, "directories": [DIRS[0]] * 2}
        self.record(at, "PARTITION_RECORD", topicId=topic, partitionId=0, **layout)

    def change(self, at: float, topic: str, **fields: Any) -> None:
        self.record(at, "PARTITION_CHANGE_RECORD", topicId=topic, partitionId=0, **fields)

    def config(self, at: float, resource: str | int, key: str, value: object) -> None:
        kind, text = 4 if isinstance(resource, int) else 2, None if value is None else str(value)
        self.record(at, "CONFIG_RECORD", resourceType=kind, resourceName=str(resource), name=key, value=text)

    def quota(self, at: float, client: str, value: float | None) -> None:
        entity = [{"entityType": "client-id", "entityName": client}]
        self.record(at, "CLIENT_QUOTA_RECORD", entity=entity, key="k", value=value or 0, remove=value is None)

    def fence(self, at: float, broker: int, until: float) -> None:
        self.record(at, "BROKER_REGISTRATION_CHANGE_RECORD", brokerId=broker, fenced=1)
        self.record(until, "BROKER_REGISTRATION_CHANGE_RECORD", brokerId=broker, fenced=-1)

    def ask(self, at: float, subject: str, instance: str | None = "primary", **keep: int) -> int:
        number = len(self._events)
        self.log(Asked(number, "something", [subject], instance, RATE, **keep, at=at))
        return number

    def throttle(self, at: float, topic: str, rate: int | None = RATE, to: int = 3) -> None:
        for side, broker in ("leader", 1), ("follower", to):
            self.config(at, broker, f"{side}.replication.throttled.rate", rate)
            self.config(at, topic, f"{side}.replication.throttled.replicas", rate and f"0:{broker}")

    def move(self, start: float, end: float, topic: str, to: int = 3) -> None:
        """From broker 2."""
        self.change(start, topic, replicas=[1, to, 2], addingReplicas=[to], removingReplicas=[2])
        self.change(end, topic, replicas=[1, to], isr=[1, to], addingReplicas=[], removingReplicas=[])

    def dir_rate(self, at: float, rate: int | None) -> None:
        self.config(at, 1, DIR_RATE, rate)

    def move_dirs(self, start: float, end: float) -> None:
        """Moves `a` on broker 1, which is asked for its directories each second of the first minute."""
        self.change(end, "a", directories=DIRS[::-1])
        for second in range(1, 60):
            future = ["a-0"] if start <= second <= end else []
            self.log(DirsSeen(second, 1, {"a-0": DIRS[second > end]}, future, at=second + 0.01))

"""The soak's own log: what it asked for, what its clients wrote and read, and what it saw in Kafka.

Times are seconds of the system clock, which also stamps Kafka's metadata log.
"""

import json
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Event:
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Began(Event):
    """The cluster is set up, and Kastellan has yet to touch it."""


@dataclass(frozen=True)
class Asked(Event):
    """Logged before a request is sent. Until it has `Ended`, no other request has any of its subjects."""

    request: int
    what: str
    # Topics, or the client id of a quota.
    subjects: list[str]
    # The Kastellan that was asked, by a name that survives a restore. None if the other tool does the work.
    instance: str | None
    max_bytes_per_sec: int | None = None
    # What a trim must keep of each partition.
    keep_bytes: int | None = None
    keep_secs: int | None = None


@dataclass(frozen=True)
class Ended(Event):
    request: int


@dataclass(frozen=True)
class Capped(Event):
    """Kastellan has acknowledged a lower rate for a request."""

    request: int
    max_bytes_per_sec: int


@dataclass(frozen=True)
class Frozen(Event):
    """A freeze was acknowledged at `since`, and its end is about to be asked for."""

    instance: str
    since: float


@dataclass(frozen=True)
class TakenOver(Event):
    """A takeover that was asked for at `since` has been acknowledged."""

    since: float


@dataclass(frozen=True)
class ThrottlesRemoved(Event):
    """The other tool has been removing throttles, from `since` on."""

    since: float


@dataclass(frozen=True)
class Disturbed(Event):
    """From `since` on, a process was down or slow to answer."""

    since: float
    why: str


@dataclass(frozen=True)
class Misbehaved(Event):
    """Kastellan crashed, or did not finish something that it must finish."""

    what: str


@dataclass(frozen=True)
class Acknowledged(Event):
    # A topic that is created again is a new stream.
    stream: str
    topic: str
    partition: int
    # Counts up in the order of sending.
    record: int
    size_bytes: int
    sent: float


@dataclass(frozen=True)
class Consumed(Event):
    """The topic's consumer group has read these records. It commits only what it has logged."""

    stream: str
    partition: int
    records: list[int]


@dataclass(frozen=True)
class Remaining(Event):
    """What a read from the start of the partition found, after the last write."""

    stream: str
    partition: int
    records: list[int]


@dataclass(frozen=True)
class DirsSeen(Event):
    """A broker's answer to DescribeLogDirs, asked at `since`. Partitions are written as `topic-0`."""

    since: float
    broker: int
    current: dict[str, str]
    future: list[str]


@dataclass(frozen=True)
class StartAdvanced(Event):
    """A partition's first offset has risen, at some time after `since`."""

    since: float
    topic: str
    partition: int
    offset: int


@dataclass(frozen=True)
class FailedOver(Event):
    """The leader was lost at `since`, and a server leads again."""

    since: float
    how: str


@dataclass(frozen=True)
class Accepted(Event):
    """A trigger of the job `ping`, repeated under one key until it was answered, has this run."""

    run: str


@dataclass(frozen=True)
class Listed(Event):
    """A run that the history has at the end."""

    run: str
    job: str
    state: str
    slot: str | None


@dataclass(frozen=True)
class RestartAsked(Event):
    node: int


@dataclass(frozen=True)
class Restarted(Event):
    """The hook has been called for this node."""

    node: int


class EventLog:
    """A file of one JSON object per line, to which any thread may add."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("w", buffering=1)
        self._lock = threading.Lock()

    def add(self, event: Event) -> None:
        line = json.dumps({"event": type(event).__name__, **vars(event)})
        with self._lock:
            self._file.write(line + "\n")


def read_events(path: Path) -> list[Event]:
    kinds = {kind.__name__: kind for kind in Event.__subclasses__()}
    with path.open() as lines:
        return [kinds[fields.pop("event")](**fields) for fields in map(json.loads, lines)]


def clock(at: float) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(at)) + f".{int(at % 1 * 1000):03}"

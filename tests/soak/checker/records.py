"""Checks on the clients' records."""

from collections import defaultdict
from collections.abc import Iterator

from ..events import Acknowledged, Consumed, Remaining
from .history import History

# The most that a record takes on disk beyond its value, which is when it has a batch to itself.
OVERHEAD_BYTES = 90
# A trim by size cuts between batches, and the producers send none that is larger.
BATCH_BYTES = 16_384


def acknowledged(history: History) -> dict[tuple[str, int], list[Acknowledged]]:
    """By stream and partition, in the order of the log."""
    logs = defaultdict(list)
    for record in sorted(history.events(Acknowledged), key=lambda it: it.record):
        logs[record.stream, record.partition].append(record)
    return logs


def verdicts(log: list[Acknowledged], missing: list[Acknowledged], fate: str) -> Iterator[str | None]:
    yield from [None] * (len(log) - bool(missing))
    if missing:
        first, last = missing[0], missing[-1]
        where = f"{first.stream} partition {first.partition}"
        yield f"{where}: {len(missing)} records from {first.record} to {last.record} {fate}"


def none_lost(history: History) -> Iterator[str | None]:
    remaining = {(it.stream, it.partition): set(it.records) for it in history.events(Remaining)}
    for id, log in acknowledged(history).items():
        found = remaining.get(id, set())
        missing = [record for record in log[trimmable(history, log) :] if record.record not in found]
        yield from verdicts(log, missing, "are gone, and no trim was allowed to take them")


def trimmable(history: History, log: list[Acknowledged]) -> int:
    """How many of a partition's first records some trim was allowed to take, at the last moment of its run."""
    most = 0
    for request in history.requests:
        end = history.end_of(request)
        if log[0].topic not in request.subjects:
            continue
        if request.keep_secs is not None:
            most = max(most, sum(record.sent <= end - request.keep_secs for record in log))
        if request.keep_bytes is not None:
            count, kept = sum(record.sent <= end for record in log), 0
            while count > 0 and kept < request.keep_bytes - BATCH_BYTES:
                count -= 1
                kept += log[count].size_bytes + OVERHEAD_BYTES
            most = max(most, count)
    return most


def none_deleted_unread(history: History) -> Iterator[str | None]:
    """Each group reads to the end at last, so a record that it never got was deleted before it came by."""
    read = defaultdict(set)
    for batch in history.events(Consumed):
        read[batch.stream, batch.partition].update(batch.records)
    for id, log in acknowledged(history).items():
        missing = [record for record in log if record.record not in read[id]]
        yield from verdicts(log, missing, "never reached their consumer group")

"""One topic's producer and consumer group, which log each record that they write and read."""

import itertools
import logging
import threading
import time
from collections import defaultdict
from functools import partial
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition

from .baseline import PARTITIONS
from .events import Acknowledged, Consumed, EventLog, Remaining
from .steps import PATIENCE_SECS, Failure, Steps, until
from .workers import Workers

TICK_SECS = 0.5
COMMIT_EVERY_TICKS = 6
RECORD_BYTES = 200
# A fill gives a move something to copy, and a trim something to delete.
FILL_RECORD_BYTES = 4_000
FILL_BYTES = 600_000


class Traffic:
    """Its thread owns the clients. A topic that is created again gets a new `Traffic`."""

    def __init__(self, bootstrap: str, topic: str, stream: str, log: EventLog, workers: Workers) -> None:
        # While this is set the group reads nothing, so a trim has to stop at its offsets.
        self.lagging = False
        self._topic, self._stream, self._log, self._stopping = topic, stream, log, workers.stopping
        self._config = {
            "bootstrap.servers": bootstrap,
            "client.id": topic,
            "logger": logging.getLogger(stream),
        }
        self._numbers = itertools.count()
        # By partition: the offset after the last acknowledged record.
        self._ends = dict.fromkeys(PARTITIONS, 0)
        self._fill_wanted, self._filled = threading.Event(), threading.Event()
        self._finish_wanted, self._finished = threading.Event(), threading.Event()
        workers.start(f"clients of {stream}", self._run)

    def fill(self) -> Steps:
        self._filled.clear()
        self._fill_wanted.set()
        yield from until(
            f"{self._stream} to be filled", lambda: self._filled.is_set() or self._finished.is_set()
        )

    def finish(self) -> Steps:
        """Stops writing, lets the group read to the end, and logs what the topic still holds."""
        self._finish_wanted.set()
        yield from until(f"the clients of {self._stream} to finish", self._finished.is_set)

    def _run(self) -> None:
        producer = Producer(
            self._config
            | {"enable.idempotence": True, "message.timeout.ms": 0, "batch.size": 16_384, "linger.ms": 20}
        )
        group = self._reader(self._stream)
        try:
            # A group that has no offset yet is no reader, and a trim would not wait for it.
            while not group.commit(wait=True) and not self._stopping.wait(TICK_SECS):
                pass
            self._exchange(producer, group)
            while producer.flush(TICK_SECS) and not self._stopping.is_set():
                pass
            self._read_to_end(group, Consumed)
        finally:
            group.close()
        audit = self._reader(f"{self._stream}.audit")
        try:
            self._read_to_end(audit, Remaining)
        finally:
            audit.close()
        self._finished.set()

    def _exchange(self, producer: Any, group: "Reader") -> None:
        filling = False
        for tick in itertools.count():
            if self._finish_wanted.is_set() or self._stopping.wait(TICK_SECS):
                return
            if self._fill_wanted.is_set():
                self._fill_wanted.clear()
                filling = True
                for partition, _ in itertools.product(PARTITIONS, range(FILL_BYTES // FILL_RECORD_BYTES)):
                    self._send(producer, partition, FILL_RECORD_BYTES)
            elif not filling:
                self._send(producer, tick % len(PARTITIONS), RECORD_BYTES)
            if not producer.flush(0) and filling:
                filling = False
                self._filled.set()
            if not self.lagging:
                for partition, records in group.read(0).items():
                    self._log.add(Consumed(self._stream, partition, records))
            if tick % COMMIT_EVERY_TICKS == 0:
                group.commit(wait=False)

    def _send(self, producer: Any, partition: int, size_bytes: int) -> None:
        number, sent = next(self._numbers), time.time()
        record = Acknowledged(self._stream, self._topic, partition, number, size_bytes, sent)
        value = str(number).encode().ljust(size_bytes)
        delivered = partial(self._delivered, record)
        producer.produce(self._topic, value, partition=partition, on_delivery=delivered)

    def _delivered(self, record: Acknowledged, error: Any, message: Any) -> None:
        if error is None:
            self._ends[record.partition] = max(self._ends[record.partition], (message.offset() or 0) + 1)
            self._log.add(record)

    def _read_to_end(self, reader: "Reader", event: type[Consumed] | type[Remaining]) -> None:
        """If the end never comes, records were lost, and the checker will name them."""
        found: dict[int, list[int]] = {partition: [] for partition in PARTITIONS}
        deadline = time.monotonic() + PATIENCE_SECS / 3
        while any(reader.positions[partition] < end for partition, end in self._ends.items()):
            if self._stopping.is_set() or time.monotonic() > deadline:
                break
            for partition, records in reader.read(0.2).items():
                found[partition] += records
        for partition, records in found.items():
            self._log.add(event(self._stream, partition, records))

    def _reader(self, group: str) -> "Reader":
        return Reader(self._config | {"group.id": group}, self._topic)


class Reader:
    """Reads all of a topic from its start, and skips what is deleted before it gets there."""

    def __init__(self, config: dict[str, object], topic: str) -> None:
        self.positions = dict.fromkeys(PARTITIONS, 0)
        self._topic = topic
        self._consumer = Consumer(
            config
            | {"enable.auto.commit": False, "auto.offset.reset": "earliest", "enable.partition.eof": True}
            # Fetching ahead would save the records that a trim takes from a lagging group.
            | {"queued.min.messages": 1, "fetch.queue.backoff.ms": 100, "max.partition.fetch.bytes": 131_072}
            | {"fetch.wait.max.ms": 2_000}
        )
        self._consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in PARTITIONS])

    def read(self, timeout_secs: float) -> dict[int, list[int]]:
        """The numbers of the next records, by partition."""
        records = defaultdict(list)
        for message in self._consumer.consume(10_000, timeout_secs):
            error = message.error()
            if error is None:
                records[message.partition()].append(int(message.value()))
                self.positions[message.partition()] = message.offset() + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self.positions[message.partition()] = message.offset()
            elif error.fatal():
                raise Failure(f"the consumer of {self._topic} failed: {error}")
        return records

    def commit(self, wait: bool) -> bool:
        offsets = [TopicPartition(self._topic, index, offset) for index, offset in self.positions.items()]
        try:
            answers = self._consumer.commit(offsets=offsets, asynchronous=not wait)
        except KafkaException:
            return False
        return not any(answer.error for answer in answers or [])

    def close(self) -> None:
        self._consumer.close()

"""Sampled figures, by name. A figure that is missing is unknown, never zero."""

from collections.abc import Iterable
from datetime import datetime

from wit_world.imports import metrics as host
from wit_world.imports.metrics import Reading, Series

from ._types import call, millis, names


def latest(metric: str) -> dict[str, Reading]:
    """By subject."""
    return {reading.subject: reading for reading in call(host.latest, metric)}


def history(metric: str, since: datetime, subjects: Iterable[str] = ()) -> dict[str, Series]:
    """By subject. No subjects means all of them."""
    return {it.subject: it for it in call(host.history, metric, names(subjects), millis(since.timestamp()))}


def produce_latency_ms() -> dict[int, float]:
    """Each live broker's slowest recent answer to a probe. Needs the `throttle` grant."""
    return {latency.broker: latency.ms for latency in call(host.produce_latency)}

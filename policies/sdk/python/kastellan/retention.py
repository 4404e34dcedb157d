"""Trims a topic. That deletes data for good, so it needs the `retention` grant."""

from datetime import timedelta

from wit_world.imports import retention as host

from ._types import call, millis


def _limit(age: timedelta | None, size_bytes: int | None) -> host.Limit:
    # A negative limit, which means "for ever" to Kafka, must not become "nothing".
    if (age is not None and age < timedelta(0)) or (size_bytes is not None and size_bytes < 0):
        raise ValueError("a retention limit cannot be negative")
    return host.Limit(None if age is None else millis(age), size_bytes)


def estimate(topic: str, *, age: timedelta | None = None, size_bytes: int | None = None) -> int | None:
    """Judges the change as `lower` would, and estimates the bytes that would go from one replica of each partition."""
    return call(host.estimate, topic, _limit(age, size_bytes))


def lower(
    topic: str, period: timedelta, *, age: timedelta | None = None, size_bytes: int | None = None
) -> bool:
    """Deletes the records that the limit does not keep and every group has read, and answers whether any went.

    On a tiered topic it lowers the local retention instead, for `period` or until the run ends.
    """
    return call(host.lower, topic, _limit(age, size_bytes), millis(period))


def restore(topic: str) -> None:
    call(host.restore, topic)

"""Sets replication rates, with the `throttle` grant. The host undoes them when the run ends."""

from collections.abc import Iterable, Mapping

from wit_world.imports import throttle as host
from wit_world.imports.throttle import Bounds

from ._types import call


def set(bytes_per_sec: Mapping[int, float], reason: str) -> None:
    """Limits what each of these brokers sends and receives for the run's moves."""
    if any(rate < 0 for rate in bytes_per_sec.values()):
        raise ValueError("a rate cannot be negative")
    call(host.set, [host.Rate(broker, round(rate)) for broker, rate in bytes_per_sec.items()], reason)


def clear(brokers: Iterable[int]) -> None:
    call(host.clear, list(brokers))


def rates() -> dict[int, int]:
    return {rate.broker: rate.bytes_per_sec for rate in host.rates()}


def operator_bounds() -> Bounds:
    return host.operator_bounds()

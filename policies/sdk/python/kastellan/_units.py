"""Durations, sizes and rates. The host reads their text, so that it means the same everywhere."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from componentize_py_types import Err
from wit_world.imports import units

UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1_000, "ms": 1}


@dataclass(frozen=True, order=True)
class Size:
    """A setting that is written like `10GB` or `512 MiB`."""

    bytes: int


@dataclass(frozen=True, order=True)
class Rate:
    """A setting that is written like `50MB/s` or `50 MiB/s`."""

    bytes_per_sec: int


def read(kind: type, text: str) -> timedelta | Size | Rate:
    if kind is Size:
        return Size(_parse(units.parse_size, text))
    if kind is Rate:
        return Rate(_parse(units.parse_rate, text))
    return timedelta(milliseconds=_parse(units.parse_duration, text))


def _parse(parse: Callable[[str], int], text: str) -> int:
    try:
        return parse(text)
    except Err as error:
        raise ValueError(error.value) from None


def show(value: timedelta | Size | Rate) -> str:
    if isinstance(value, Size):
        return f"{value.bytes}B"
    if isinstance(value, Rate):
        return f"{value.bytes_per_sec}B/s"
    ms = round(value / timedelta(milliseconds=1))
    return next(f"{ms // unit_ms}{unit}" for unit, unit_ms in UNIT_MS.items() if ms % unit_ms == 0)

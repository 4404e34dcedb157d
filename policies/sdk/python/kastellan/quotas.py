"""Reads client quotas, and changes them with the `quotas` grant."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from wit_world.imports import quotas as host

from ._types import call, millis, moment

# Names by kind (`user`, `client-id` or `ip`); None is the default.
Entity = Mapping[str, str | None]


@dataclass
class Quota:
    entity: Entity
    key: str
    value: float


@dataclass
class Override:
    quota: Quota
    # What comes back when it ends.
    beneath: float | None
    until: datetime


def _lift(quota: host.Quota) -> Quota:
    return Quota({part.kind: part.name for part in quota.entity}, quota.key, quota.value)


def _lower(entity: Entity) -> list[host.EntityPart]:
    return [host.EntityPart(kind, name) for kind, name in entity.items()]


def current() -> list[Quota]:
    """What Kafka holds now, overrides included."""
    return [_lift(quota) for quota in call(host.current)]


def overrides() -> list[Override]:
    return [Override(_lift(it.quota), it.beneath, moment(it.until_ms)) for it in host.overrides()]


def set(entity: Entity, values: Mapping[str, float | None]) -> None:
    """A lasting change. None removes a quota."""
    parts = _lower(entity)
    call(host.set, [host.Change(parts, key, None if it is None else float(it)) for key, it in values.items()])


def set_override(entity: Entity, key: str, value: float, period: timedelta) -> None:
    """A lease that outlives the run and ends after `period`."""
    call(host.set_override, host.Quota(_lower(entity), key, float(value)), millis(period))

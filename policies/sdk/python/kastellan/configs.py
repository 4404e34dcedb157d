"""Reads topic and broker configs, and changes them with the `configs` grant."""

from collections.abc import Iterable, Mapping

from componentize_py_types import Err
from wit_world.imports import configs as host
from wit_world.imports.configs import Entry

from ._types import HostError, call, names

# None removes an override.
Changes = Mapping[str, str | int | float | bool | None]


def of_topics(topics: Iterable[str], keys: Iterable[str] = ()) -> dict[str, dict[str, Entry]]:
    """By topic and key, in one call. No keys means all of them. A topic that is gone is left out."""
    return _get("topic", names(topics), keys)


def of_brokers(brokers: Iterable[int], keys: Iterable[str] = ()) -> dict[int, dict[str, Entry]]:
    found = _get("broker", [str(broker) for broker in brokers], keys)
    return {int(broker): entries for broker, entries in found.items()}


def of_cluster(keys: Iterable[str] = ()) -> dict[str, Entry]:
    """The default for all brokers."""
    return _get("cluster", [""], keys)[""]


def set_topic(topic: str, changes: Changes) -> None:
    """A lasting change; all of it or none."""
    _set("topic", topic, changes)


def set_broker(broker: int, changes: Changes) -> None:
    _set("broker", str(broker), changes)


def set_cluster(changes: Changes) -> None:
    _set("cluster", "", changes)


def _get(kind: str, targets: list[str], keys: Iterable[str]) -> dict[str, dict[str, Entry]]:
    answers = call(host.get, [host.Target(kind, name) for name in targets], names(keys))
    found = {}
    for name, answer in zip(targets, answers, strict=True):
        if not isinstance(answer, Err):
            found[name] = {entry.key: entry for entry in answer.value}
        elif answer.value.code != "not-found":
            raise HostError(answer.value.code, answer.value.message)
    return found


def _set(kind: str, name: str, changes: Changes) -> None:
    def text(value: str | float | None) -> str | None:
        return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)

    call(host.set, host.Target(kind, name), [host.Change(key, text(value)) for key, value in changes.items()])

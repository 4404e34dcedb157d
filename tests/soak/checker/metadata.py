"""Replays the cluster's metadata log, as Kafka's dump tool prints it, into the states that it went through."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

RECORD = re.compile(r"\| offset: (\d+) \w+Time: (\d+) (?:.*? payload: (.*))?")
TOPIC_RESOURCE = 2
# A replica's directory until its broker reports one, and after that has failed.
NO_DIRECTORY = {"AAAAAAAAAAAAAAAAAAAAAA", "AAAAAAAAAAAAAAAAAAAAAQ", "AAAAAAAAAAAAAAAAAAAAAg"}

PartitionId = tuple[str, int]
# The kind (topic, broker or quota), the name, and the key. The brokers' default has the name "".
Setting = tuple[str, str, str]


@dataclass(frozen=True)
class Partition:
    replicas: tuple[int, ...] = ()
    isr: tuple[int, ...] = ()
    adding: tuple[int, ...] = ()
    leader: int = -1
    # By broker, where known.
    directories: dict[int, str] = field(default_factory=dict)

    def changed(self, data: dict[str, Any]) -> "Partition":
        """A record has only the fields that change."""
        replicas = tuple(data.get("replicas", self.replicas))
        directories = dict(zip(replicas, data["directories"])) if "directories" in data else self.directories
        return Partition(
            replicas,
            tuple(data.get("isr", self.isr)),
            tuple(data.get("addingReplicas", self.adding)),
            data.get("leader", self.leader),
            {broker: dir for broker, dir in directories.items() if dir not in NO_DIRECTORY},
        )


@dataclass(frozen=True)
class State:
    """The cluster just after the record at `offset`."""

    at: float = 0
    offset: int = -1
    # Names by topic id.
    topics: dict[str, str] = field(default_factory=dict)
    partitions: dict[PartitionId, Partition] = field(default_factory=dict)
    settings: dict[Setting, str] = field(default_factory=dict)
    fenced: frozenset[int] = frozenset()


def replay(dump: Iterable[str]) -> list[State]:
    """The empty state, and one more for each record that changes what the checks look at."""
    states = [State()]
    for expected, match in enumerate(filter(None, map(RECORD.match, dump))):
        offset, millis, payload = int(match[1]), int(match[2]), match[3]
        if offset != expected:
            raise ValueError(f"the metadata log has offset {offset} where {expected} should be")
        # Control records have no payload.
        if payload and payload.startswith('{"type"'):
            record = json.loads(payload)
            if (state := apply(states[-1], record["type"], record["data"])) != states[-1]:
                states.append(replace(state, at=millis / 1000, offset=offset))
    if len(states) == 1:
        raise ValueError("the dump of the metadata log has no record that the checker can read")
    return states


def apply(state: State, kind: str, data: dict[str, Any]) -> State:
    match kind:
        case "TOPIC_RECORD":
            return replace(state, topics={**state.topics, data["topicId"]: data["name"]})
        case "REMOVE_TOPIC_RECORD":
            name = state.topics[data["topicId"]]
            return replace(
                state,
                topics={id: other for id, other in state.topics.items() if other != name},
                partitions={id: it for id, it in state.partitions.items() if id[0] != name},
                settings={id: it for id, it in state.settings.items() if id[:2] != ("topic", name)},
            )
        case "PARTITION_RECORD" | "PARTITION_CHANGE_RECORD":
            id = (state.topics[data["topicId"]], data["partitionId"])
            partition = state.partitions.get(id, Partition()).changed(data)
            return replace(state, partitions={**state.partitions, id: partition})
        case "CONFIG_RECORD":
            resource = "topic" if data["resourceType"] == TOPIC_RESOURCE else "broker"
            return with_setting(state, (resource, data["resourceName"], data["name"]), data["value"])
        case "CLIENT_QUOTA_RECORD":
            entity = ",".join(sorted(f"{it['entityType']}={it['entityName']}" for it in data["entity"]))
            value = None if data["remove"] else str(data["value"])
            return with_setting(state, ("quota", entity, data["key"]), value)
        case "REGISTER_BROKER_RECORD":
            return with_fence(state, data["brokerId"], data["fenced"])
        case "BROKER_REGISTRATION_CHANGE_RECORD" if data.get("fenced"):
            return with_fence(state, data["brokerId"], data["fenced"] == 1)
    return state


def with_setting(state: State, setting: Setting, value: str | None) -> State:
    others = {id: it for id, it in state.settings.items() if id != setting}
    return replace(state, settings=others if value is None else {**others, setting: value})


def with_fence(state: State, broker: int, fenced: bool) -> State:
    return replace(state, fenced=state.fenced | {broker} if fenced else state.fenced - {broker})

"""Finds the changes that were made to the cluster, whoever made them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ..events import DirsSeen, StartAdvanced, clock
from .metadata import PartitionId, State


@dataclass
class Change:
    what: str
    # A topic, or the client id of a quota.
    subject: str
    # It began between these two times, which are equal if the metadata log shows it.
    earliest: float
    latest: float

    def __str__(self) -> str:
        return f"{self.what} at {clock(self.latest)}"


@dataclass
class Move(Change):
    partition: PartitionId
    destinations: tuple[int, ...]
    # It was certainly under way from `latest` to this time.
    until: float
    # States of the cluster in which it was under way.
    states: list[State] = field(default_factory=list)


@dataclass
class DirMove(Move):
    """Its `states` are those in which the broker reported that the copy had caught up."""

    # The answers that showed it under way.
    sightings: list[DirsSeen] = field(default_factory=list)
    finished: bool = False


def broker_moves(states: list[State]) -> Iterator[Move]:
    moving: dict[PartitionId, Move] = {}
    for state in states:
        for id, move in list(moving.items()):
            move.until = state.at
            if id not in state.partitions or state.partitions[id].adding != move.destinations:
                yield moving.pop(id)
        for id, partition in state.partitions.items():
            if partition.adding and id not in moving:
                what = f"the move of {id[0]}-{id[1]} to {list(partition.adding)} (offset {state.offset})"
                moving[id] = Move(what, id[0], state.at, state.at, id, partition.adding, state.at)
            if partition.adding:
                moving[id].states.append(state)
    yield from moving.values()


def dir_moves(states: list[State], answers: list[DirsSeen]) -> Iterator[DirMove]:
    """Only DescribeLogDirs shows such a move, and a fast one only by its result.

    The metadata log shows the moment when the copy has caught up. By itself that is no proof of a move, since
    brokers also send such records to correct the controller.
    """
    reports: dict[tuple[PartitionId, int], list[State]] = {}
    deletions: dict[str, list[float]] = {}
    for before, state in pairwise(states):
        for id in before.topics.keys() - state.topics.keys():
            deletions.setdefault(before.topics[id], []).append(state.at)
        for partition_id in before.partitions.keys() & state.partitions.keys():
            old, new = before.partitions[partition_id].directories, state.partitions[partition_id].directories
            for broker in old.keys() & new.keys():
                if old[broker] != new[broker]:
                    reports.setdefault((partition_id, broker), []).append(state)

    for broker in sorted({answer.broker for answer in answers}):
        for move, over in sampled_moves(broker, [it for it in answers if it.broker == broker]):
            # A broker goes on listing a deleted topic's logs for a moment.
            over = min([over, *(at for at in deletions.get(move.subject, []) if at >= move.earliest)])
            move.sightings = [it for it in move.sightings if it.at <= over]
            move.until = move.sightings[-1].since if move.sightings else move.latest
            if move.finished:
                own = reports.get((move.partition, broker), [])
                move.states = [state for state in own if move.earliest <= state.at <= over]
            if move.states:
                move.latest = min(move.latest, move.states[0].at)
                move.until = move.states[0].at
            if move.sightings or move.states:
                yield move


def sampled_moves(broker: int, answers: list[DirsSeen]) -> Iterator[tuple[DirMove, float]]:
    """Each move that one broker's answers suggest, with a time by which it was over."""
    moving: dict[str, DirMove] = {}
    for before, answer in pairwise(answers):
        moved = {name for name, dir in answer.current.items() if before.current.get(name, dir) != dir}
        for name in sorted(moved | set(answer.future) | moving.keys()):
            if name not in moving:
                topic, index = name.rsplit("-", 1)
                what, id = f"the move of {name} between directories of broker {broker}", (topic, int(index))
                moving[name] = DirMove(what, topic, before.since, answer.at, id, (broker,), answer.at)
            moving[name].finished |= name in moved
            if name in answer.future:
                moving[name].sightings.append(answer)
            else:
                yield moving.pop(name), answer.at
    yield from ((move, answers[-1].at) for move in moving.values())


def trims(advances: list[StartAdvanced]) -> Iterator[Change]:
    for it in advances:
        yield Change(f"the trim of {it.topic}-{it.partition} to {it.offset}", it.topic, it.since, it.at)


def overrides(states: list[State]) -> Iterator[Change]:
    """Each override has a value of its own, so a value that was there before is an undo."""
    seen = set()
    for state in states:
        for (kind, entity, key), value in state.settings.items():
            if kind == "quota" and (entity, key, value) not in seen:
                seen.add((entity, key, value))
                yield Change(f"the quota {value} for {entity}", entity, state.at, state.at)


def elections(states: list[State]) -> Iterator[Change]:
    """When Kafka itself changes a leader, the old one is gone or leaves the ISR."""
    for before, state in pairwise(states):
        for id in before.partitions.keys() & state.partitions.keys():
            old, new = before.partitions[id], state.partitions[id]
            handed_over = old.leader != new.leader == new.replicas[0] and old.leader in new.isr
            if handed_over and (old.replicas, old.isr) == (new.replicas, new.isr):
                what = f"the election of {new.leader} for {id[0]}-{id[1]} (offset {state.offset})"
                yield Change(what, id[0], state.at, state.at)

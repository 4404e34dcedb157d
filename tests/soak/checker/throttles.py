"""Checks that every copy of Kastellan's is held to the rate that its request allows."""

import math
from collections.abc import Iterator

from ..events import Capped, ThrottlesRemoved, clock
from .changes import Move
from .history import History, describe
from .metadata import PartitionId, State

DIR_RATE = "replica.alter.log.dirs.io.max.bytes.per.second"
# How long, in calm time, Kastellan may take to put back a throttle that another tool has removed.
PUT_BACK_SECS = 10


def between_brokers(history: History) -> Iterator[str | None]:
    for move in filter(lambda move: is_judged(history, move), history.broker_moves):
        # A throttle that stays away leaves no record, so each state is judged at its start and at its end.
        ends = [state.at for state in move.states[1:]] + [move.until]
        faults = (
            too_fast(history, move, at, replication_rate(history, move, state))
            for state, end in zip(move.states, ends)
            for at in (state.at, end)
        )
        yield next(filter(None, faults), None)


def between_dirs(history: History) -> Iterator[str | None]:
    for move in filter(lambda move: is_judged(history, move), history.dir_moves):
        # Each of these is a set of states, in at least one of which the copy was under way.
        moments = [history.states_between(it.since, it.at) for it in move.sightings] + [move.states]
        times = [it.since for it in move.sightings] + [move.until]
        faults = []
        for states, at in zip(moments, times):
            rates = [rate(state, move.destinations[0], DIR_RATE) for state in states]
            faults.append(too_fast(history, move, at, min(rates, default=0)))
        yield next(filter(None, faults), None)


def is_judged(history: History, move: Move) -> bool:
    """The other tool chooses its own rates, and a move that nobody asked for fails another check."""
    causes = history.causes(move)
    return bool(causes) and all(request.instance for request in causes)


def rate(state: State, broker: int, key: str) -> float:
    default = state.settings.get(("broker", "", key), math.inf)
    return float(state.settings.get(("broker", str(broker), key), default))


def side_rate(state: State, partition: PartitionId, broker: int, side: str) -> float:
    """A broker's rate applies only to the replicas that their topic lists."""
    topic, index = partition
    listed = state.settings.get(("topic", topic, f"{side}.replication.throttled.replicas"), "").split(",")
    applies = "*" in listed or f"{index}:{broker}" in listed
    return rate(state, broker, f"{side}.replication.throttled.rate") if applies else math.inf


def replication_rate(history: History, move: Move, state: State) -> float:
    """The limit on the fastest of a move's copies, or 0 if nothing can be copied.

    A move must start with both its sender and its receiver throttled. After that one is enough, since a broker
    that was down can be given its rate only once it is back.
    """
    partition = state.partitions[move.partition]
    if partition.leader < 0:
        return 0
    recently = history.states_between(state.at - PUT_BACK_SECS, state.at)
    needs_both = state is move.states[0] and not any(it.fenced for it in recently)
    sender = side_rate(state, move.partition, partition.leader, "leader")
    copying = set(partition.adding) - set(partition.isr) - state.fenced
    receivers = [side_rate(state, move.partition, broker, "follower") for broker in copying]
    return max((max(sender, it) if needs_both else min(sender, it) for it in receivers), default=0)


def allowed(history: History, move: Move, at: float) -> float:
    """The request's rate, or the lowest cap that has had time to reach the brokers."""
    caps = [it for it in history.events(Capped) if it.at < at and not history.in_transit(it.at, at)]
    return max(
        min(
            [request.max_bytes_per_sec or math.inf]
            + [cap.max_bytes_per_sec for cap in caps if cap.request == request.request]
        )
        for request in history.causes(move)
    )


def too_fast(history: History, move: Move, at: float, limit: float) -> str | None:
    ceiling = allowed(history, move, at)
    removals = history.events(ThrottlesRemoved)
    if limit <= ceiling or any(
        it.since <= at and history.calm_secs(it.at, at) <= PUT_BACK_SECS for it in removals
    ):
        return None
    found = "no throttle" if limit == math.inf else f"a throttle of {limit:.0f} B/s"
    return f"{move} had {found} at {clock(at)}; {describe(history.causes(move))} allows {ceiling:.0f} B/s"

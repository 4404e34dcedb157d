"""Sets a soak up, plays it, has it judged and cleans up. scripts/soak checks the arguments."""

import logging
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random

from . import baseline, checker
from .cluster import BROKERS, Cluster
from .events import Began, EventLog, FailedOver, Misbehaved, read_events
from .failovers import FAILOVERS
from .faults import FAULTS, FAULTS_OF_KAFKA
from .operations import OPERATIONS, await_end, reload, restore, start_move
from .pair import Pair
from .schedule import Deck, Schedule
from .steps import Failure, Steps, block_on, until
from .workers import Workers
from .world import World

OPERATION_GAP_SECS = (2, 7)
FAULT_GAP_SECS = (8, 24)
FAILOVER_GAP_SECS = (3, 7)
PAIR_FAULT_GAP_SECS = (60, 120)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def set_up(world: World, rng: Random) -> Steps:
    for topic in baseline.TOPICS:
        yield from world.create_topic(topic, rng)
    yield from baseline.set_up(world.cluster, world.admin)
    for traffic in world.traffic.values():
        yield from traffic.fill()
    yield from until("every broker to answer", lambda: len(world.watcher.dirs) == len(BROKERS))
    world.log.add(Began())
    yield from world.primary.start()
    # Compiling a policy can take minutes on a starved machine, which should not count as time soaked.
    for policy in ("migrate", "rebalance", "quotas"):
        world.primary.get(f"/v1/policies/{policy}")
    first = start_move(world, rng, world.primary)
    yield from await_end(first)
    if first.state != "succeeded":
        raise Failure(f"the first move, with no fault, has {first.state}")


def settle(world: World) -> Steps:
    def is_at_rest() -> bool:
        copying = any(map(world.watcher.is_copying_between_dirs, baseline.TOPICS))
        return not copying and world.admin.moving() == [] and not world.primary.lease_states()

    yield from until("every run to end", lambda: not world.runs.unfinished())
    yield from until("every move and lease to end", is_at_rest, limit_secs=180)
    if isinstance(world.primary, Pair):
        yield from world.primary.finish()


def play(world: World, schedule: Schedule, minutes: int, seed: int) -> None:
    decks = {"operation": (OPERATIONS, OPERATION_GAP_SECS), "fault": (FAULTS, FAULT_GAP_SECS)}
    if isinstance(world.primary, Pair):
        decks = {
            "operation": (
                {k: v for k, v in OPERATIONS.items() if k not in (reload, restore)},
                OPERATION_GAP_SECS,
            ),
            "fault": (FAULTS_OF_KAFKA, PAIR_FAULT_GAP_SECS),
            "failover": (FAILOVERS, FAILOVER_GAP_SECS),
        }
    dealt = {title: Deck(table, f"{title}s {seed}") for title, (table, _) in decks.items()}
    schedule.start(set_up(world, Random(seed)))
    schedule.run()
    try:
        for title, (_, gap_secs) in decks.items():
            schedule.start(dealt[title].deal(world, schedule, gap_secs, minutes * 60))
        schedule.run()
        schedule.start(settle(world))
        schedule.run()
    except Failure as failure:
        # What has happened so far is still worth judging.
        world.say(f"giving up: {failure}")
        world.log.add(Misbehaved(str(failure)))
        schedule.abandon()
        block_on(world.cluster.call("start"))
    world.kill_servers()
    for traffic in world.traffic.values():
        schedule.start(traffic.finish())
    schedule.run()
    for title, deck in dealt.items():
        print_counts(title, deck.counts)
    print_counts("outcome of requests", world.runs.outcomes)


def print_counts(title: str, counts: Counter[str]) -> None:
    print(f"\n{title:<42}{'count':>8}")
    for name, count in counts.items():
        print(f"{name.replace('_', ' '):<42}{count:>8}")


def print_failovers(folder: Path) -> None:
    times: dict[str, list[float]] = {}
    for event in read_events(folder / checker.EVENTS):
        if isinstance(event, FailedOver):
            times.setdefault(event.how, []).append(event.at - event.since)
    print(f"\n{'seconds until a server leads, if the leader is':<50}{'count':>8}{'median':>8}{'most':>8}")
    for how, secs in sorted(times.items()):
        print(f"{how:<50}{len(secs):>8}{statistics.median(secs):>8.1f}{max(secs):>8.1f}")


def soak(binary: Path, minutes: int, seed: int, folder: Path, cluster: Cluster, standby: bool) -> None:
    with ExitStack() as cleanup:
        cleanup.callback(cluster.down)
        cleanup.callback(cluster.copy_logs, folder)
        block_on(cluster.up())
        workers = Workers()
        cleanup.callback(workers.stop)
        world = World(binary, folder, cluster, EventLog(folder / checker.EVENTS), workers)
        if standby:
            world.primary = pair = Pair(binary, folder, cluster.bootstrap, world.log, workers)
            world.servers = [pair]
            cleanup.callback(pair.database.call, "down")
        cleanup.callback(world.kill_servers)
        schedule = Schedule(world)
        cleanup.callback(schedule.abandon)
        play(world, schedule, minutes, seed)
        for log in folder.glob("*/log"):
            if "panicked at" in log.read_text():
                world.log.add(Misbehaved(f"{log} shows a panic"))
        block_on(until("the active controller", world.admin.active_controller))
        cluster.dump_metadata(world.admin.active_controller() or 1, folder / checker.METADATA)


def stop(number: int, _frame: object) -> None:
    # A second signal must not cut the cleanup short.
    for other in STOP_SIGNALS:
        signal.signal(other, signal.SIG_IGN)
    sys.exit(128 + number)


def main(binary: Path, minutes: int, seed: int, standby: bool) -> bool:
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    cluster = Cluster()
    cluster.refuse_if_in_use()
    started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix=f"kastellan-soak-{seed}-"))
    logging.basicConfig(filename=folder / "clients.log", format="%(asctime)s %(name)s %(message)s")
    print(f"Soaking {binary} for {minutes} min with seed {seed}. The logs are in {folder} unless it passes.")
    # A build must not swap the binary between two restarts.
    copy = Path(shutil.copy(binary, folder / "kastellan"))
    try:
        soak(copy, minutes, seed, folder, cluster, standby)
    finally:
        copy.unlink()
    if standby:
        print_failovers(folder)
    passed = checker.judge(folder)
    verdict = "Passed" if passed else f"FAILED, with its logs in {folder},"
    print(
        f"\n{verdict} in {time.monotonic() - started:.0f} s: scripts/soak {'--standby ' * standby}{minutes} {seed}"
    )
    if passed:
        shutil.rmtree(folder)
    return passed


if __name__ == "__main__":
    try:
        sys.exit(
            0 if main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4] == "true") else 1
        )
    except Failure as failure:
        sys.exit(f"scripts/soak: {failure}")

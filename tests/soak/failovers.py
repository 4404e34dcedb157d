"""The ways in which a pair loses its leader. To add one, write a function and list it in FAILOVERS."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from .baseline import INTERNAL_TOPICS, TOPICS
from .cluster import BROKERS
from .events import FailedOver, RestartAsked
from .operations import QUEUE_SECS, await_end
from .pair import Member, Pair
from .schedule import Action
from .steps import Failure, NotNow, Steps, until
from .world import World

STALL_SECS = 60


def pair_of(world: World) -> Pair:
    if not isinstance(world.primary, Pair):
        raise NotNow
    return world.primary


@contextmanager
def holding_the_leader(world: World) -> Iterator[Member]:
    pair = pair_of(world)
    with world.holding("process"):
        if not pair.leader or time.time() - pair.led_at > 1:
            raise NotNow
        yield pair.leader


def fail_over(world: World, how: str, fault: Steps) -> Steps:
    """`fault` ends once the leader no longer answers as one. The time to the next leader counts from its start."""
    pair, since = pair_of(world), time.time()
    with world.disturbing(f"the leader is {how}"):
        pair.up = False
        yield from fault
        lost = time.time()
        while pair.led_at < lost:
            if time.time() - lost > QUEUE_SECS:
                raise Failure("no server has taken over")
            yield 0.05
        pair.up = True
    world.log.add(FailedOver(since, how))


def signalled(leader: Member, number: signal.Signals) -> Steps:
    leader.up = False
    leader.send(number)
    yield 0


def replace_process(world: World, leader: Member, number: signal.Signals, how: str) -> Steps:
    yield from fail_over(world, how, signalled(leader, number))
    yield from leader.stop(None)
    yield from leader.start()


def kill_leader(world: World, _rng: Random) -> Steps:
    with holding_the_leader(world) as leader:
        yield from replace_process(world, leader, signal.SIGKILL, "killed")


def stop_leader(world: World, _rng: Random) -> Steps:
    with holding_the_leader(world) as leader:
        yield from replace_process(world, leader, signal.SIGTERM, "sent SIGTERM")


def stall_leader(world: World, _rng: Random) -> Steps:
    with holding_the_leader(world) as leader:
        end = time.time() + STALL_SECS
        yield from fail_over(world, "stopped for a minute", signalled(leader, signal.SIGSTOP))
        yield max(0, end - time.time())
        world.say(f"{leader} goes on")
        leader.send(signal.SIGCONT)
        leader.up = True
        yield 5


def cut_leader_off(world: World, rng: Random) -> Steps:
    def cut() -> Steps:
        leader.proxy.is_cut = True
        yield 0

    with holding_the_leader(world) as leader:
        yield from fail_over(world, "cut off from the database", cut())
        yield rng.uniform(0, 5)
        leader.proxy.is_cut = False


def lose_an_answer(world: World, _rng: Random) -> Steps:
    def lose() -> Steps:
        leader.proxy.loses_an_answer = True
        yield from until("a run to be created", lambda: not leader.proxy.loses_an_answer)
        yield 0.1

    with holding_the_leader(world) as leader:
        yield from fail_over(world, "not told of a commit", lose())


def restart_database(world: World, rng: Random) -> Steps:
    """Half the time for longer than a term."""

    def restart() -> Steps:
        pair_of(world).database.call("stop")
        yield rng.choice((1, 16))
        pair_of(world).database.call("start")

    with holding_the_leader(world):
        yield from fail_over(world, "without a database, which restarts", restart())


def start_both_together(world: World, _rng: Random) -> Steps:
    def restart() -> Steps:
        for member in sorted(pair_of(world).members, key=lambda member: member is leader):
            yield from member.stop(signal.SIGTERM)
        yield from pair_of(world).start_together()

    with holding_the_leader(world) as leader:
        yield from fail_over(world, "started together with the other", restart())


def lose_leader_in_a_hook(world: World, rng: Random) -> Steps:
    """A roll moves the leaders of every topic, so it first ends the other requests, and holds back new ones."""
    pair, node = pair_of(world), rng.choice(BROKERS)
    with holding_the_leader(world), world.reserving("nodes", "drain", "freeze", *TOPICS) as are_free:
        deadline = time.time() + QUEUE_SECS
        while not are_free() or world.runs.unfinished():
            if time.time() > deadline:
                raise Failure("the other requests have not ended, though they were cancelled")
            for other in world.runs.unfinished():
                other.post("cancel")
            yield 2
        what, calls = f"roll broker {node}", pair.restarts.read_text()
        with world.disturbing(what):
            request = world.runs.ask(what, [*TOPICS, *INTERNAL_TOPICS], pair.instance)
            world.log.add(RestartAsked(node))
            world.runs.start(request, pair, "/v1/jobs/roll/runs", {"settings": {"brokers": [node]}})
            yield from until("the hook", lambda: pair.restarts.read_text() != calls or not request.runs)
            number = rng.choice((signal.SIGKILL, signal.SIGTERM))
            yield from replace_process(
                world, pair.leader or pair.members[0], number, f"sent {number.name} in a hook"
            )
            yield from await_end(request)
        if request.state != "succeeded":
            raise Failure(f"the roll has {request.state}")


# Each with how often it is in the deck.
FAILOVERS: dict[Action, int] = {
    kill_leader: 4,
    stop_leader: 8,
    stall_leader: 1,
    cut_leader_off: 2,
    lose_an_answer: 3,
    restart_database: 2,
    start_both_together: 2,
    lose_leader_in_a_hook: 1,
}

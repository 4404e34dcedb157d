"""What goes wrong around Kastellan. To add a fault, write a function and list it in FAULTS."""

import os
import signal
import threading
import time
from random import Random

from . import baseline
from .baseline import DIR_RATE, FOLLOWER_LIST, FOLLOWER_RATE, LEADER_LIST, LEADER_RATE, LEDGER, TOPICS
from .cluster import BROKERS
from .events import ThrottlesRemoved
from .operations import retire, try_move
from .schedule import Action
from .steps import NotNow, Steps, at_most, until
from .world import World


def restart_kastellan(world: World, rng: Random, how: signal.Signals) -> Steps:
    server = world.serving()
    with world.holding("process"), world.disturbing(f"{how.name} to {server}"):
        yield from server.stop(how)
        yield rng.uniform(0, 6)
        yield from server.start()


def kill_kastellan(world: World, rng: Random) -> Steps:
    return restart_kastellan(world, rng, signal.SIGKILL)


def stop_kastellan(world: World, rng: Random) -> Steps:
    return restart_kastellan(world, rng, signal.SIGTERM)


def stall_kastellan(world: World, rng: Random) -> Steps:
    server = world.serving()
    with world.holding("process"), world.disturbing(f"SIGSTOP to {server}"):
        server.up = False
        server.send(signal.SIGSTOP)
        yield rng.uniform(2, 12)
        server.send(signal.SIGCONT)
        server.up = True


def disturb_node(world: World, rng: Random, how: str, controller: bool) -> Steps:
    """The first three brokers are also the quorum. `controller` picks its leader, and otherwise another node."""
    with world.holding("nodes"):
        if not (leader := world.admin.active_controller()):
            raise NotNow
        node = leader if controller else rng.choice([broker for broker in BROKERS if broker != leader])
        secs = rng.uniform(2, 14)
        with world.disturbing(f"{how} {'the active controller, node' if controller else 'broker'} {node}"):
            if how == "stall":
                pid = world.cluster.pid(node)
                os.kill(pid, signal.SIGSTOP)
                # From another thread, since this one may be waiting for an answer that needs the node.
                world.workers.start(
                    f"stall of node {node}", lambda: resume(pid, secs, world.workers.stopping)
                )
                yield secs
            else:
                yield from world.cluster.call(how, str(node))
                yield secs
                yield from world.cluster.call("start", str(node))
            back = time.time()
            yield from until(f"node {node} to answer", lambda: world.watcher.dirs[node].since > back)
        world.say(f"node {node} is back")


def resume(pid: int, secs: float, stopping: threading.Event) -> None:
    stopping.wait(secs)
    os.kill(pid, signal.SIGCONT)


def kill_broker(world: World, rng: Random) -> Steps:
    return disturb_node(world, rng, "kill", controller=False)


def stop_broker(world: World, rng: Random) -> Steps:
    return disturb_node(world, rng, "stop", controller=False)


def stall_broker(world: World, rng: Random) -> Steps:
    return disturb_node(world, rng, "stall", controller=False)


def kill_controller(world: World, rng: Random) -> Steps:
    return disturb_node(world, rng, "kill", controller=True)


def stop_controller(world: World, rng: Random) -> Steps:
    return disturb_node(world, rng, "stop", controller=True)


def stall_controller(world: World, rng: Random) -> Steps:
    return disturb_node(world, rng, "stall", controller=True)


def second_instance(world: World, rng: Random) -> Steps:
    """Another Kastellan, with a data folder of its own, is asked to move data."""
    world.free_topics()
    with world.holding("ledger"):
        server = world.new_server("second", "soak")
        world.say(f"start {server}")
        yield from server.start()
        for _ in range(3):
            try_move(world, rng, server)
            yield rng.uniform(3, 8)
        yield from retire(world, server)


def tool_removes_throttles(world: World, rng: Random) -> Steps:
    """As `kafka-reassign-partitions --cancel` does, but for the baseline's keys, which nobody would put back."""
    world.draw_run(rng)
    rates, lists = [LEADER_RATE, FOLLOWER_RATE, DIR_RATE], [LEADER_LIST, FOLLOWER_LIST]
    resources = [("broker", str(id), rates, baseline.BROKER_CONFIGS.get(id, {})) for id in BROKERS]
    resources += [("topic", name, lists, topic.configs) for name, topic in TOPICS.items()]
    with world.holding("nodes"):
        world.say("another tool removes the throttles")
        since = time.time()
        for kind, name, keys, kept in resources:
            world.admin.set_configs(kind, name, {key: None for key in keys if key not in kept})
        world.log.add(ThrottlesRemoved(since))
    yield 0


def tool_moves(world: World, rng: Random) -> Steps:
    """Under a throttled-replica list of its own, and the brokers' default rate."""
    topic, admin = rng.choice(world.free_topics()), world.admin
    with world.holding("nodes", topic):
        what = f"another tool moves {topic}"
        world.say(what)
        request = world.runs.ask(what, [topic], None)
        yield from until(
            "the tool's throttle", lambda: admin.set_configs("topic", topic, {FOLLOWER_LIST: "*"})
        )
        for index in baseline.PARTITIONS:
            admin.reassign((topic, index), baseline.draw_replicas(TOPICS[topic].replicas, rng))
        yield from until(
            "the tool's moves",
            lambda: (moving := admin.moving()) is not None and all(id[0] != topic for id in moving),
        )
        yield from until(
            "the tool's cleanup", lambda: admin.set_configs("topic", topic, {FOLLOWER_LIST: None})
        )
        world.runs.end(request, "done by the other tool")


def tool_cancels_a_move(world: World, rng: Random) -> Steps:
    with world.holding("nodes"):
        if not (moving := world.admin.moving()):
            raise NotNow
        topic, index = rng.choice(moving)
        world.say(f"another tool cancels the move of {topic}-{index}")
        world.admin.reassign((topic, index), None)
    yield 0


def tool_deletes_the_ledger(world: World, rng: Random) -> Steps:
    """Kastellan gets the time to write it again before a second instance or a restore relies on it."""
    world.draw_run(rng)
    with world.holding("nodes", "process", "ledger"):
        if not (before := world.watcher.topics.get(LEDGER)):
            raise NotNow
        world.say("another tool deletes the ledger's topic")
        world.admin.delete_topic(LEDGER)
        yield from at_most(30, lambda: world.watcher.topics.get(LEDGER, before).id != before.id)
        yield 10


def recreate_topic(world: World, rng: Random) -> Steps:
    topics = [topic for topic in world.draw_run(rng).asked.subjects if topic in TOPICS]
    topic = rng.choice(topics)
    with world.holding("nodes"):
        yield from world.traffic[topic].finish()
        world.say(f"delete {topic}, and create it again")
        yield from until(f"{topic} to be deleted", lambda: world.admin.delete_topic(topic))
        yield from world.create_topic(topic, rng)
        yield from world.traffic[topic].fill()


# Each with how often it is in the deck.
FAULTS_OF_KAFKA: dict[Action, int] = {
    kill_broker: 1,
    stop_broker: 1,
    stall_broker: 1,
    kill_controller: 1,
    stop_controller: 1,
    stall_controller: 1,
    tool_removes_throttles: 1,
    tool_moves: 1,
    tool_cancels_a_move: 1,
    recreate_topic: 1,
}
FAULTS: dict[Action, int] = {
    kill_kastellan: 3,
    stop_kastellan: 1,
    stall_kastellan: 1,
    second_instance: 2,
    tool_deletes_the_ledger: 1,
    **FAULTS_OF_KAFKA,
}

"""What an operator asks of Kastellan. To add an operation, write a function and list it in OPERATIONS."""

import signal
import time
from random import Random
from typing import Any

from .baseline import CLIENT_WITH_QUOTA, INTERNAL_TOPICS, PARTITIONS, TOPICS, draw_replicas
from .cluster import BROKERS
from .events import Capped, Frozen, TakenOver
from .runs import Request
from .schedule import Action
from .server import Server
from .steps import Failure, NotNow, Steps, at_most, until
from .world import World

RATES = (150_000, 200_000, 300_000)
LOWEST_CAP = 100_000
# How long a run may have to wait for its turn, under faults, on a starved machine.
QUEUE_SECS = 1800


def pace(rng: Random) -> tuple[dict[str, Any], int]:
    rate = rng.choice(RATES)
    return {
        "throttle": f"{rate}B/s",
        "max_moves_per_broker": rng.choice((1, 1, 2)),
        "stall_timeout": "40s",
    }, rate


def migrate(
    world: World, rng: Random, server: Server, what: str, plan: list[dict[str, Any]], **keep: int
) -> Request:
    """With `keep_bytes` or `keep_secs`, the topic is trimmed first."""
    settings, rate = pace(rng)
    settings["plan"] = {"version": 1, "partitions": plan}
    run = {"policy": "migrate", "settings": settings, "preempt": rng.random() < 0.1}
    if keep:
        size, secs = keep.get("keep_bytes"), keep.get("keep_secs")
        settings["retention"] = {"size": f"{size}B"} if size else {"time": f"{secs}s"}
        run["grants"] = ["retention"]
    return world.submit(server, what, [plan[0]["topic"]], run, max_bytes_per_sec=rate, **keep)


def draw_plan(world: World, topic: str, rng: Random) -> list[dict[str, Any]]:
    """Most plans copy something and pass the guardrails. A few only reorder, or name a cordoned broker."""

    def draw(partition: int) -> list[int]:
        view = world.watcher.topics.get(topic)
        now = set(view.replicas.get(partition, []) if view else [])
        draws = [draw_replicas(TOPICS[topic].replicas, rng) for _ in range(4)]
        return min(draws, key=lambda it: (world.draining in set(it) - now, set(it) == now))

    return [{"topic": topic, "partition": it, "replicas": draw(it)} for it in PARTITIONS]


def start_move(world: World, rng: Random, server: Server, topic: str | None = None) -> Request:
    topic = topic or rng.choice(world.free_topics())
    plan = draw_plan(world, topic, rng)
    return migrate(world, rng, server, f"move {topic} to {[it['replicas'] for it in plan]}", plan)


def try_move(world: World, rng: Random, server: Server) -> None:
    """Gives a Kastellan the chance to move data when it must not."""
    try:
        if server.up:
            start_move(world, rng, server)
    except NotNow:
        pass


def await_end(request: Request) -> Steps:
    yield from until(f"{request} to end", lambda: not request.runs, QUEUE_SECS)


def move_between_brokers(world: World, rng: Random) -> Steps:
    yield from await_end(start_move(world, rng, world.serving()))


def move_between_dirs(world: World, rng: Random) -> Steps:
    server, topic = world.serving(), rng.choice(world.free_topics())
    plan = []
    for partition, replicas in sorted(world.watcher.topics[topic].replicas.items()):
        broker = rng.choice(replicas)
        current = world.watcher.dirs[broker].current.get(f"{topic}-{partition}", "unknown")
        other = next(dir for dir in world.cluster.log_dirs(broker) if not dir.endswith(current))
        dirs = [other if it == broker else "any" for it in replicas]
        plan.append({"topic": topic, "partition": partition, "replicas": replicas, "log_dirs": dirs})
    yield from await_end(migrate(world, rng, server, f"move {topic} between directories", plan))


def trim(world: World, rng: Random) -> Steps:
    topic = rng.choice(world.free_topics())
    traffic, lagging = world.traffic[topic], rng.random() < 0.5
    by_size = rng.random() < 0.7
    keep = {"keep_bytes": rng.randrange(300_000, 600_000)} if by_size else {"keep_secs": rng.randrange(5, 40)}
    with world.holding(topic):
        traffic.lagging = lagging
        yield from traffic.fill()
        yield from world.await_primary()
        what = f"trim {topic} with {keep}{', while its group lags,' * lagging} and move it"
        yield from await_end(migrate(world, rng, world.primary, what, draw_plan(world, topic, rng), **keep))
        traffic.lagging = False
        if not by_size:
            yield from world.traffic[topic].fill()


def drain(world: World, rng: Random) -> Steps:
    """It leaves out the topics of other requests, and then fails once it has moved the rest."""
    server, free, broker = world.serving(), world.free_topics(), rng.choice(BROKERS)
    with world.holding("drain"):
        world.draining = broker
        settings, rate = pace(rng)
        taken = [topic for topic in TOPICS if topic not in free]
        run = {
            "policy": "rebalance",
            "settings": {"remove_brokers": [broker], "exclude_topics": taken, "migrate": settings},
        }
        what = f"drain broker {broker} of {free}"
        request = world.submit(server, what, free + INTERNAL_TOPICS, run, max_bytes_per_sec=rate)
        if request.runs and rng.random() < 0.5:
            yield from roll_back(world, request)
        yield from await_end(request)
        yield from until(
            "the topics of the drain", lambda: not world.runs.is_taken(INTERNAL_TOPICS[0]), QUEUE_SECS
        )
        yield from until(
            f"broker {broker} to be uncordoned",
            lambda: world.primary.up and world.primary.post_cluster(f"brokers/{broker}/restore"),
        )
        world.draining = None


def even_disks(world: World, rng: Random) -> Steps:
    """Evens out the directories, or empties one and then lets it take replicas again."""
    server, free, broker = world.serving(), world.free_topics(), rng.choice(BROKERS)
    dir, empties = rng.choice(world.cluster.log_dirs(broker)), rng.random() < 0.5
    # A backup may lack the mark, and its server would then leave the directory cordoned in Kafka.
    with world.holding("drain", "ledger"):
        pacing, rate = pace(rng)
        goal = {"remove_disks": [f"{broker}:{dir}"]} if empties else {"disks": True}
        taken = [topic for topic in TOPICS if topic not in free]
        run = {"policy": "rebalance", "settings": {**goal, "exclude_topics": taken, "migrate": pacing}}
        request = world.submit(
            server, f"rebalance {free} with {goal}", free + INTERNAL_TOPICS, run, max_bytes_per_sec=rate
        )
        yield from await_end(request)
        yield from until(
            f"the directories of broker {broker} to be restored",
            lambda: world.primary.up and world.primary.post_cluster(f"brokers/{broker}/restore"),
        )


def override(world: World, rng: Random) -> Steps:
    server, client = world.serving(), rng.choice((CLIENT_WITH_QUOTA, "clicks"))
    subject, secs = f"client-id={client}", rng.randrange(5, 30)
    if world.runs.is_taken(subject):
        raise NotNow
    # The checker tells overrides apart by their values.
    quota = {"client_id": client, "producer_byte_rate": 2_000_000 + world.unique(), "for": f"{secs}s"}
    run = {"policy": "quotas", "settings": {"override": quota}}
    yield from await_end(world.submit(server, f"override the quota of {client} for {secs} s", [subject], run))


def pause(world: World, rng: Random) -> Steps:
    request = world.draw_run(rng)
    world.say(f"pause {request}")
    request.paused = True
    request.post("pause")
    yield rng.uniform(3, 12)
    world.say(f"resume {request}")
    request.paused = False


def cancel(world: World, rng: Random) -> Steps:
    request = world.draw_run(rng)
    world.say(f"cancel {request}")
    request.post("cancel")
    yield from await_end(request)


def cap(world: World, rng: Random) -> Steps:
    request = world.draw_run(rng)
    # A backup does not know of a later cap.
    if request.backed_up or not request.max_bytes_per_sec or request.max_bytes_per_sec <= LOWEST_CAP:
        raise NotNow
    rate = rng.randrange(LOWEST_CAP, request.max_bytes_per_sec)
    world.say(f"cap {request} at {rate} B/s")
    if request.post("throttle", {"max": rate}):
        request.max_bytes_per_sec = rate
        world.log.add(Capped(request.asked.request, rate))
    yield 0


def rollback(world: World, rng: Random) -> Steps:
    request = world.draw_run(rng)
    if request.reserved:
        raise NotNow
    yield from roll_back(world, request)


def roll_back(world: World, request: Request) -> Steps:
    """Once the request has ended. The rollback is asked for twice, as by an impatient operator."""
    world.say(f"roll {request} back when it has ended")
    server, id = request.runs[0]
    request.reserved = True
    yield from await_end(request)
    yield from at_most(60, lambda: server.up or server not in world.servers)
    request.reserved = False
    if server.up and not world.ending:
        what, rate = f"rollback of {request}", request.max_bytes_per_sec
        world.say(what)
        back = world.runs.ask(what, request.asked.subjects, server.instance, max_bytes_per_sec=rate)
        world.runs.start(back, server, f"/v1/runs/{id}/rollback", {})
        if back.runs:
            world.runs.start(back, server, f"/v1/runs/{id}/rollback", {})
            back.runs = list(dict.fromkeys(back.runs))
        yield from await_end(back)


def freeze(world: World, rng: Random) -> Steps:
    server, topic = world.serving(), rng.choice(world.free_topics())
    with world.holding("freeze"):
        world.say("freeze")
        acknowledged = server.post_cluster("freeze", {"reason": "soak"})
        since = time.time()
        start_move(world, rng, server, topic)
        yield rng.uniform(8, 16)
        if acknowledged:
            world.log.add(Frozen(server.instance, since))
        world.say("unfreeze")
        yield from until("the freeze to end", lambda: server.up and server.post_cluster("unfreeze"))


def reload(world: World, rng: Random) -> Steps:
    """Gives the cluster another name."""
    server = world.serving()
    with world.holding("process"):
        name = f"soak-{world.unique()}"
        world.say(f"rename the cluster to {name}, and reload")
        server.configure(name)
        server.send(signal.SIGHUP)
        # Until the reload is done, nobody knows which name to ask for.
        server.up = False
        yield from until(f"{server} to know {name}", lambda: server.knows(name))
        server.cluster, server.up = name, True
        try_move(world, rng, server)


def restore(world: World, rng: Random) -> Steps:
    """Starts a server from a backup, which takes over. The old one is lost, or is wrongly thought to be."""
    old, lost = world.serving(), rng.random() < 0.5
    with world.holding("process", "ledger", "freeze"):
        world.say(f"back {old} up")
        new = world.new_server(old.instance, old.cluster)
        backup = old.run_command("backup", str(new.folder / "data/kastellan.db"))
        if backup.returncode != 0:
            raise Failure(f"the backup of {old} failed: {backup.stderr}")
        for request in world.runs.unfinished():
            request.runs += [(new, id) for server, id in request.runs if server is old]
            request.backed_up = True
        yield rng.uniform(1, 10)

        with world.disturbing(f"restore the backup as {new}, {'and lose' if lost else 'beside'} {old}"):
            if lost:
                old.kill()
                world.runs.lose(old)
                world.servers.remove(old)
            since = time.time()
            yield from new.start()
            # Its runs are left alone until it has taken over.
            new.up = False
            yield rng.uniform(1, 4)
            if lost:
                world.log.add(Frozen(new.instance, since))
            since = time.time()
            yield from until(f"{new} to be unfrozen", lambda: new.post_cluster("unfreeze"))
            yield from until("the takeover", lambda: new.post_cluster("leases/release", {"take_over": True}))
            world.log.add(TakenOver(since))
            world.primary, new.up = new, True
        # The backup may have the cordon of a drain that is over.
        for broker in set(BROKERS) - {world.draining}:
            new.post_cluster(f"brokers/{broker}/restore")
        try_move(world, rng, new)
        if not lost:
            yield rng.uniform(5, 15)
            yield from retire(world, old)


def retire(world: World, server: Server) -> Steps:
    """Stops a server for good, once it has cleaned up after itself."""

    def own() -> list[str]:
        return [id for request in world.runs.unfinished() for owner, id in request.runs if owner is server]

    def is_idle() -> bool:
        for id in set(own()) - cancelled:
            server.post(f"/v1/runs/{id}/cancel")
            cancelled.add(id)
        return not own() and server.lease_states() <= {"foreign"}

    cancelled: set[str] = set()
    world.say(f"retire {server}")
    yield from until(f"{server} to end its runs and leases", is_idle)
    yield from server.stop(signal.SIGTERM)
    world.servers.remove(server)


# Each with how often it is in the deck.
OPERATIONS: dict[Action, int] = {
    move_between_brokers: 3,
    move_between_dirs: 3,
    trim: 2,
    drain: 1,
    even_disks: 1,
    override: 1,
    pause: 2,
    cancel: 1,
    cap: 1,
    rollback: 1,
    freeze: 1,
    reload: 1,
    restore: 1,
}

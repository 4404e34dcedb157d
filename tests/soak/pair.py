"""Two servers on one database, which the rest of the soak takes for one."""

import itertools
import json
import os
import time
import uuid
from http.client import HTTPException
from pathlib import Path
from typing import Any

from .cluster import SCRIPT
from .database import Database, Proxy
from .events import Accepted, EventLog, Listed, Restarted
from .server import Server
from .steps import PATIENCE_SECS, Failure, Steps, until
from .workers import Workers

CONFIG = """
[clusters.simulated]
snapshot = "../simulated.json"
default_jobs = false

[jobs.tick]
policy = "leader-rebalance"
cluster = "simulated"
schedule = "*/30 * * * * ?"

[jobs.ping]
policy = "leader-rebalance"
cluster = "simulated"

[hooks.restart]
command = ["sh", "-c", 'echo $1 >>../restarts; sleep 2; "$KAFKA" restart $1', "-", "{{broker}}"]
env = {{ {environment} }}

[jobs.roll]
policy = "roll"
cluster = "soak"
grants = {{ hooks = ["restart"] }}
accept_offline = ["*"]
settings = {{ hook = "restart", settle = "2s" }}
trigger_settings = ["brokers"]
"""
SIMULATED = {
    "brokers": [{"id": 1}],
    "topics": [{"name": "a", "partitions": [{"partition": 0, "replicas": [1]}]}],
}
PING_EVERY_SECS = 0.5


class Member(Server):
    def __init__(self, binary: Path, folder: Path, bootstrap: str, database: Database) -> None:
        self.proxy = Proxy(database)
        super().__init__(binary, folder, bootstrap, "primary", "soak")

    def configure(self, cluster: str) -> None:
        super().configure(cluster)
        names = [name for name in ("HOME", "XDG_CACHE_HOME", "KASTELLAN_KAFKA_PORT") if name in os.environ]
        variables = {"KAFKA": str(SCRIPT), **{name: os.environ[name] for name in names}}
        rest = CONFIG.format(environment=", ".join(f"{k} = {json.dumps(v)}" for k, v in variables.items()))
        path = self.folder / "kastellan.toml"
        path.write_text(f'database = "{self.proxy.url}"\n{path.read_text()}{rest}')

    def ask(
        self, method: str, path: str, body: str | None = None, key: str = "", secs: float = 30
    ) -> tuple[int, Any]:
        """The status is 0 if it does not answer."""
        try:
            return self.exchange(method, path, body, key, secs) if self.up else (0, None)
        except (OSError, HTTPException, ValueError):
            return 0, None

    def leads(self) -> bool:
        status, me = self.ask("GET", "/v1/me", secs=1)
        return status == 200 and me["standby"] is None


class Pair(Server):
    def __init__(self, binary: Path, folder: Path, bootstrap: str, log: EventLog, workers: Workers) -> None:
        super().__init__(binary, folder / "pair", bootstrap, "primary", "soak")
        self.database, self.restarts = Database(), folder / "restarts"
        self.members: list[Member] = []
        # The last that was seen to lead, and when.
        self.leader: Member | None = None
        self.led_at = 0.0
        self.pings = True
        self._log, self._workers, self._is_pinging = log, workers, False
        (folder / "simulated.json").write_text(json.dumps(SIMULATED))
        self.restarts.touch()

    def start(self) -> Steps:
        self.database.up()
        folders = [self.folder.with_name(f"member-{n}") for n in (1, 2)]
        self.members = [Member(self._binary, it, self._bootstrap, self.database) for it in folders]
        self._workers.start("watch of the lead", self._watch)
        yield from self.start_together()
        yield from until("a leader", lambda: self.leader)
        self.get("/v1/policies/leader-rebalance")
        self._workers.start("pings", self._ping)
        self.up = True

    def start_together(self) -> Steps:
        for pauses in itertools.zip_longest(*(member.start() for member in self.members), fillvalue=0.0):
            yield max(pauses)

    def check_alive(self) -> None:
        for member in self.members:
            if member.up:
                member.check_alive()

    def kill(self) -> None:
        self.up = self.pings = False
        for member in self.members:
            member.kill()

    def exchange(self, method: str, path: str, body: str | None, key: str, secs: float) -> tuple[int, Any]:
        """As a client should: with one key, until a leader answers."""
        key, deadline = key or str(uuid.uuid4()), time.monotonic() + secs
        while time.monotonic() < deadline and not self._workers.stopping.is_set():
            status, answer = self.leader.ask(method, path, body, key) if self.leader else (0, None)
            if answer is not None and not (status == 503 and answer.get("retry")):
                return status, answer
            time.sleep(0.1)
        raise TimeoutError("no leader answered")

    def finish(self) -> Steps:
        """Logs what the history has of the pings and the slots, and what the hook has done."""
        self.pings = False
        yield from until("the last ping", lambda: not self._is_pinging)
        yield from until("the last runs", lambda: not self.get("/v1/runs?live=true")["items"])
        for job in "tick", "ping":
            cursor = str(2**62)
            while cursor:
                page = self.get(f"/v1/runs?job={job}&limit=10000&cursor={cursor}")
                cursor = page["next"]
                for run in page["items"]:
                    self._log.add(Listed(run["id"], job, run["state"], run["slot"]))
        for node in self.restarts.read_text().split():
            self._log.add(Restarted(int(node)))

    def _watch(self) -> None:
        while not self._workers.stopping.wait(0.1):
            since = time.time()
            leading = [member for member in self.members if not member.proxy.is_cut and member.leads()]
            # The lead may have passed between the two questions.
            if len(leading) > 1 and all(member.leads() for member in leading):
                raise Failure("both servers lead")
            if leading:
                self.leader, self.led_at = leading[-1], since

    def _ping(self) -> None:
        self._is_pinging = True
        while self.pings and not self._workers.stopping.wait(PING_EVERY_SECS):
            status, answer = self.exchange("POST", "/v1/jobs/ping/runs", None, "", PATIENCE_SECS)
            if status != 202:
                raise Failure(f"a trigger was answered with {status}: {answer}")
            self._log.add(Accepted(answer["id"]))
        self._is_pinging = False

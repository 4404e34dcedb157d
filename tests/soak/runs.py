"""Follows the runs that the soak has asked for.

The checker sees only Kafka, where a change does not name its run. So no two unfinished requests have the same
topic, and the topic tells whose a change is.
"""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .events import Asked, Disturbed, Ended, EventLog, clock
from .server import Server

SLOW_ANSWER_SECS = 1


@dataclass(eq=False)
class Request:
    asked: Asked
    # Lower than what was asked, once an operator has capped it.
    max_bytes_per_sec: int | None
    # Its unfinished runs. A restore makes a second one.
    runs: list[tuple[Server, str]] = field(default_factory=list)
    state: str = "queued"
    # An operation has paused it, and will resume it.
    paused: bool = False
    # An operation needs its topics after it has ended.
    reserved: bool = False
    backed_up: bool = False

    def __str__(self) -> str:
        return f"request {self.asked.request}"

    def post(self, action: str, body: dict[str, Any] | None = None) -> bool:
        """Whether any of its runs took the action."""
        answers = [server.post(f"/v1/runs/{id}/{action}", body) for server, id in self.runs if server.up]
        return any(answers)


class Runs:
    def __init__(self, log: EventLog) -> None:
        self.outcomes: Counter[str] = Counter()
        self._log = log
        self._numbers = itertools.count(1)
        self._requests: list[Request] = []

    def unfinished(self) -> list[Request]:
        return [request for request in self._requests if request.runs]

    def is_taken(self, subject: str) -> bool:
        return any(subject in it.asked.subjects for it in self._requests if it.runs or it.reserved)

    def ask(self, what: str, subjects: list[str], instance: str | None, **limits: Any) -> Request:
        asked = Asked(next(self._numbers), what, subjects, instance, **limits)
        self._log.add(asked)
        self._requests.append(Request(asked, asked.max_bytes_per_sec))
        return self._requests[-1]

    def start(self, request: Request, server: Server, path: str, body: dict[str, Any]) -> None:
        if run := server.post(path, body):
            request.runs.append((server, run["id"]))
            print(f"{'':14}{request} is run {run['id']} of {server}")
        elif not request.runs:
            self.end(request, "refused")

    def end(self, request: Request, outcome: str) -> None:
        request.state = outcome
        self.outcomes[outcome] += 1
        self._log.add(Ended(request.asked.request))

    def lose(self, server: Server) -> None:
        for request in self.unfinished():
            request.runs = [run for run in request.runs if run[0] is not server]
            if not request.runs:
                self.end(request, "lost")

    def poll(self, server: Server) -> None:
        since = time.time()
        server.check_alive()
        page = server.get("/v1/runs?live=true&limit=1000")
        if time.time() - since > SLOW_ANSWER_SECS:
            self._log.add(Disturbed(since, f"{server} was slow to answer"))
        live = {run["id"]: run["state"] for run in page["items"]}
        for request in self.unfinished():
            for id in [id for owner, id in request.runs if owner is server]:
                request.state = live.get(id, request.state)
                if id not in live:
                    self._finish(request, server, id)
                elif live[id] == "paused" and not request.paused:
                    # By a restore, a takeover or a conflict with the other tool.
                    server.post(f"/v1/runs/{id}/resume")

    def _finish(self, request: Request, server: Server, id: str) -> None:
        run = server.get(f"/v1/runs/{id}/summary")
        why = f": {run['error']['message']:.200}" if run["error"] else ""
        print(f"{clock(time.time())}  {request} has {run['state']} on {server}{why}")
        request.runs.remove((server, id))
        if not request.runs:
            self.end(request, run["state"])

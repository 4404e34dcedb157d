"""Calls the commands and HTTP endpoints that the job is granted."""

import json as _json
from dataclasses import dataclass
from typing import Any

from wit_world.imports import hooks as host

from ._types import Failure, call
from ._values import to_json

Call = host.Call


@dataclass
class Reply:
    # The exit code is 0, or the HTTP status is 2xx.
    ok: bool
    status: int
    output: str

    def json(self) -> Any:
        """Fails the run unless the reply is `ok`."""
        if not self.ok:
            raise Failure(f"the hook answered with status {self.status}")
        return _json.loads(self.output)


def _request(broker: int | None, path: str, body: object) -> host.Request:
    return host.Request(broker, path, body if body is None or isinstance(body, str) else to_json(body))


def kind(hook: str) -> str:
    """`read-only`, `restart` or `change`. Fails unless the hook is granted."""
    return call(host.kind, hook)


def read(hook: str, *, broker: int | None = None, path: str = "", body: object = None) -> Reply:
    """Calls a read-only hook, and waits for it. A body that is not text is sent as JSON."""
    reply = call(host.read, hook, _request(broker, path, body))
    return Reply(reply.ok, reply.status, reply.output)


def start(hook: str, id: str, *, broker: int | None = None, path: str = "", body: object = None) -> Call:
    """Starts a hook that changes something, once for each `id` in a run, and answers how that call stands."""
    return call(host.start, hook, id, _request(broker, path, body))


def status(id: str) -> Call | None:
    """The host brings the next step forward whenever a call changes."""
    return call(host.status, id)

"""JSON values that commit with the step's state. A `job` value outlives the run; a `run` value is its file."""

import json
from typing import Any, Literal

from wit_world.imports import storage as host

from ._types import call
from ._values import to_json

Scope = Literal["run", "job"]


def get(scope: Scope, key: str, default: Any = None) -> Any:
    value = call(host.get, host.Scope[scope.upper()], key)
    return default if value is None else json.loads(value)


def put(scope: Scope, key: str, value: object) -> None:
    call(host.put, host.Scope[scope.upper()], key, to_json(value).encode())


def delete(scope: Scope, key: str) -> None:
    call(host.delete, host.Scope[scope.upper()], key)


def get_shared(key: str, default: Any = None) -> Any:
    """A value that all of this policy's runs on the cluster share, whichever job starts them."""
    value = call(host.get_shared, key)
    return default if value is None else json.loads(value)


def put_shared(key: str, value: object) -> None:
    """`None` deletes."""
    call(host.put_shared, key, None if value is None else to_json(value).encode())

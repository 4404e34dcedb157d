"""Between JSON and annotated Python values: their schema, their reading and their writing."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from . import _units
from ._units import Rate, Size

SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


class BadValue(ValueError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}" if path else cause)


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain, allow_nan=False, separators=(",", ":"))


def _plain(value: object) -> object:
    if isinstance(value, timedelta | Size | Rate):
        return _units.show(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Exception):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


@cache
def _fields(kind: type) -> list[tuple[dataclasses.Field[Any], Any]]:
    hints = get_type_hints(kind, include_extras=True)
    return [(field, hints[field.name]) for field in dataclasses.fields(kind) if field.init]


def schema(kind: Any) -> dict[str, Any]:
    """The JSON Schema of an annotation. In `Annotated`, a string describes it and a dict adds keywords."""
    origin, args = get_origin(kind) or kind, get_args(kind)
    if origin is Annotated:
        merged = schema(args[0])
        for note in args[1:]:
            merged |= note if isinstance(note, dict) else {"description": str(note)}
        return merged
    if origin in (Any, object):
        return {}
    if origin in SCALARS:
        return {"type": SCALARS[origin]}
    if origin is datetime:
        return {"type": "string"}
    if origin is timedelta:
        return {"type": "string", "examples": ["5m"]}
    if origin in (Size, Rate):
        return {"type": ["string", "number"], "examples": ["10GB" if origin is Size else "50MB/s"]}
    if origin is Literal:
        return _choices(list(args))
    if origin in (Union, UnionType):
        return {"anyOf": [schema(arg) for arg in args]}
    if origin in (list, set, frozenset):
        return {"type": "array", "items": schema(args[0] if args else Any)}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema(args[1] if args else Any)}
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _choices([member.value for member in origin])
    if isinstance(origin, type) and dataclasses.is_dataclass(origin):
        return _record(origin)
    raise TypeError(f"a setting cannot be a {kind}")


def _choices(values: list[Any]) -> dict[str, Any]:
    return {"type": sorted({SCALARS[type(value)] for value in values}), "enum": values}


def _record(kind: type) -> dict[str, Any]:
    properties, required = {}, []
    for field, hint in _fields(kind):
        properties[field.name] = schema(hint)
        if field.default is not dataclasses.MISSING:
            properties[field.name]["default"] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            properties[field.name]["default"] = field.default_factory()
        else:
            required.append(field.name)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def read(kind: Any, value: Any, path: str = "") -> Any:
    """Builds what an annotation names from parsed JSON. An error starts with the path of the bad key."""
    origin, args = get_origin(kind) or kind, get_args(kind)
    below = f"{path}." if path else ""
    if origin is Annotated:
        return read(args[0], value, path)
    if origin in (Union, UnionType):
        return _read_either(args, value, path)
    if origin in (Any, object) or type(value) is origin and not args or origin is Literal and value in args:
        return value
    if (
        origin is float
        and type(value) is int
        or origin is int
        and type(value) is float
        and value.is_integer()
    ):
        return origin(value)
    if origin in (timedelta, Size, Rate) and type(value) in (str, int, float):
        return _make(_units.read, path, origin, str(value))
    if origin is datetime and isinstance(value, str):
        return _make(datetime.fromisoformat, path, value)
    if origin is tuple and isinstance(value, list) and len(args) == len(value) and ... not in args:
        return tuple(read(args[at], item, f"{path}[{at}]") for at, item in enumerate(value))
    if origin in (list, set, frozenset, tuple) and isinstance(value, list):
        return origin(read(args[0] if args else Any, item, f"{path}[{at}]") for at, item in enumerate(value))
    if origin is dict and isinstance(value, Mapping):
        # JSON's keys are text, whatever they were when they were written.
        key_type = int if args[0] is int else str
        return {
            _make(key_type, below + key, key): read(args[1], it, below + key) for key, it in value.items()
        }
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _make(origin, path, value)
    if isinstance(origin, type) and dataclasses.is_dataclass(origin) and isinstance(value, Mapping):
        given = ((field.name, hint) for field, hint in _fields(origin) if field.name in value)
        return _make(origin, path, **{name: read(hint, value[name], below + name) for name, hint in given})
    raise BadValue(path, f"expected {getattr(kind, '__name__', kind)}, found {json.dumps(value)[:80]}")


def _read_either(kinds: tuple[Any, ...], value: Any, path: str) -> Any:
    errors = []
    for kind in sorted(kinds, key=lambda kind: kind is NoneType):
        try:
            return read(kind, value, path)
        except BadValue as error:
            errors.append(error)
    raise errors[0]


def _make(build: Callable[..., Any], path: str, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return build(*args, **kwargs)
    except (ValueError, OverflowError) as error:
        raise BadValue(path, str(error)) from None

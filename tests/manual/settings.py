"""Reads each built-in policy's JSON Schema, and writes settings.md."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import markdown
from .binary import ROOT, Binary
from .markdown import codes, prose, sentence, table

Schema = dict[str, Any]

TYPES = {"string": "text", "integer": "whole number", "boolean": "`true` or `false`", "object": "table"}

INTRODUCTION = """\
Give a policy its settings with `--set KEY=VALUE`, or under `settings` in a [job](config.md#jobsname).

```sh
kastellan run migrate --set plan=plan.json --set throttle.max=80MiB/s --dry-run
```

A dot leads into a table, so `throttle.max` is `throttle = { max = "80MiB/s" }` in the config. `[]` marks a list of
tables. [Values](config.md#values) says how to write a duration, a size and a rate. A setting with no default has no effect
until you give it. For a policy of your own, `kastellan policy inspect NAME` lists the settings."""


@dataclass(frozen=True)
class Setting:
    name: str
    type: str
    default: str
    meaning: str


@dataclass(frozen=True)
class Policy:
    name: str
    about: str
    settings: list[Setting]


def read(binary: Binary) -> list[Policy]:
    policies = []
    for component in sorted((ROOT / "policies/dist").glob("*.wasm")):
        about = json.loads(binary.output("policy", "inspect", component.stem, "--json"))["description"]
        listed = list(settings(about["settings"], "", about["files"]))
        policies.append(Policy(component.stem, about["description"], listed))
    return policies


def branches(schema: Schema) -> Iterator[Schema]:
    """The schema, and each alternative that it offers."""
    yield schema
    for branch in schema.get("anyOf", []) + schema.get("oneOf", []):
        yield from branches(branch)


def settings(schema: Schema, prefix: str, files: list[str]) -> Iterator[Setting]:
    for branch in branches(schema):
        required = branch.get("required", [])
        members: dict[str, Schema] = branch.get("properties", {})
        for key in sorted(members, key=lambda key: (key not in required, key)):
            name, member = prefix + key, members[key]
            meaning, default = meaning_and_default(member)
            if key in required:
                default = "required"
            if isinstance(successor := member.get("x-continues-as"), dict):
                policy = successor["policy"]
                yield Setting(name, f"table of [`{policy}`](#{policy}) settings", default, meaning)
                continue
            yield Setting(name, "file or JSON" if name in files else type_of(member), default, meaning)
            yield from settings(member, f"{name}.", files)
            yield from settings(member.get("items", {}), f"{name}[].", files)


def meaning_and_default(schema: Schema) -> tuple[str, str]:
    """A default that the schema cannot hold is the last sentence of the description."""
    meaning, _, default = prose(schema.get("description", "")).partition(" Default: ")
    default = default.removesuffix(".")
    choices = [it for it in branches(schema) if "const" in it and "description" in it]
    meaning += "".join(f" `{it['const']}`: {prose(it['description'])}" for it in choices)
    if re.fullmatch(r"\d\S*|true|false", default) or any(it["const"] == default for it in choices):
        default = f"`{default}`"
    value = schema.get("default")
    if not default and value not in (None, [], {}):
        default = f"`{value if isinstance(value, str) else json.dumps(value).removesuffix('.0')}`"
    return meaning, default


def type_of(schema: Schema) -> str:
    alternatives = list(branches(schema))
    choices = [
        value for it in alternatives for value in it.get("enum", [it.get("const")]) if value is not None
    ]
    if choices:
        return f"one of {codes(choices)}"
    return " or ".join(dict.fromkeys(name for it in alternatives for name in type_names(it))) or "any"


def type_names(schema: Schema) -> list[str]:
    listed = schema.get("type", [])
    types = [name for name in ([listed] if isinstance(listed, str) else listed) if name != "null"]
    if types == ["string", "number"]:
        # Only its example tells the kind of a value that has a unit.
        example = schema.get("examples", [""])[0]
        units = {"/s": "rate", "B": "size", "m": "duration"}
        return [next((kind for end, kind in units.items() if example.endswith(end)), "text")]
    if types == ["array"]:
        item = type_of(schema.get("items", {}))
        plural = {"text": "list of texts", "any": "list"}.get(item, f"list of {item}s")
        return [item.replace("one of", "list of") if item.startswith("one of") else plural]
    bounds = f", {schema['minimum']} to {schema['maximum']}" if {"minimum", "maximum"} <= set(schema) else ""
    return [TYPES.get(name, "list" if name == "array" else name) + bounds for name in types]


def undescribed(policies: list[Policy]) -> Iterator[str]:
    for policy in policies:
        if names := [setting.name for setting in policy.settings if not setting.meaning]:
            yield f"{policy.name}: these settings need a doc comment: {', '.join(names)}"


def page(policies: list[Policy]) -> str:
    blocks = [INTRODUCTION]
    for policy in policies:
        rows = [(f"`{it.name}`", it.type, it.default, it.meaning) for it in policy.settings]
        blocks += [
            f"## {policy.name}",
            f"{sentence(prose(policy.about))} See [how it works](../policies/{policy.name}.md).",
            table(("Setting", "Type", "Default", "Meaning"), rows),
        ]
    return markdown.page("Policy settings", "the doc comments in policies/builtin", blocks)

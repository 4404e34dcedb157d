"""The decorator that makes a function the component's policy."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_type_hints

from ._outcome import Outcome
from ._values import schema, to_json

Grant = Literal[
    "elect", "reassign", "throttle", "configs", "retention", "quotas", "hooks", "voters", "features"
]
Step = TypeVar("Step", bound=Callable[..., Outcome])


@dataclass
class NoSettings:
    pass


@dataclass
class Definition:
    step: Callable[..., Outcome]
    # The annotations of the step's parameters: its settings, then its state.
    parameters: list[Any]
    description: str

    @property
    def settings(self) -> Any:
        return self.parameters[0] if self.parameters else NoSettings


defined: list[Definition] = []


def policy(
    name: str, *, version: str = "1.0.0", grants: Sequence[Grant] = (), files: Sequence[str] = ()
) -> Callable[[Step], Step]:
    """Marks `step(settings, state)`, either of whose parameters can be left off the end.

    The annotation of `settings`, a dataclass, is the schema; a ValueError from its `__post_init__` refuses them.
    `state` is None on the first step, and then what `again` was given, rebuilt by its annotation.
    `files` names the settings for which the command line and the config accept a file's path.
    """

    def define(step: Step) -> Step:
        hints = get_type_hints(step, include_extras=True)
        parameters = [hints.get(parameter, Any) for parameter in inspect.signature(step).parameters]
        if len(parameters) > 2:
            raise TypeError("a step takes its settings and its state, and nothing more")
        description = {
            "name": name,
            "version": version,
            "description": inspect.getdoc(step) or "",
            "settings": schema(parameters[0] if parameters else NoSettings),
            "grants": list(grants),
            "files": list(files),
        }
        defined.append(Definition(step, parameters, to_json(description)))
        return step

    return define

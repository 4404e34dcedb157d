"""The ways in which a step can end well."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from ._types import Target, millis


@dataclass
class Done:
    report: object


@dataclass
class Again:
    delay_ms: int
    state: object


@dataclass
class ContinueAs:
    policy: str
    settings: dict[str, object]


Outcome = Done | Again | ContinueAs


def done(report: object = None) -> Outcome:
    """The run has succeeded. The report is anything that can be written as JSON, dataclasses included."""
    return Done({} if report is None else report)


def again(delay: timedelta | float, state: object = None) -> Outcome:
    """Asks for another step, which gets `state`. A number is seconds."""
    return Again(millis(delay), state)


def continue_as(policy: str, /, **settings: object) -> Outcome:
    """The run goes on as another policy, with the same grants and approval."""
    return ContinueAs(policy, settings)


def migrate(plan: Iterable[Target], **settings: object) -> Outcome:
    """Hands a plan to `migrate`, which needs the `reassign`, `throttle` and `elect` grants."""
    return continue_as("migrate", plan={"version": 1, "partitions": list(plan)}, **settings)


def rebalance(**goal: object) -> Outcome:
    """Hands a goal, which is its settings, to `rebalance`."""
    return continue_as("rebalance", **goal)

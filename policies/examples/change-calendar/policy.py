"""An example in Python, with hooks."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any

from kastellan import Failure, HostError, Outcome, again, continue_as, done, hooks, policy, run

ASK_EVERY = timedelta(minutes=5)


@dataclass
class Settings:
    calendar: Annotated[str, 'A read-only hook, whose path `status` answers as in {"open": true}']
    then: Annotated[str, "The policy that does the work"]
    settings: Annotated[dict[str, Any], "That policy's settings"] = field(default_factory=dict)
    tickets: Annotated[str, "A hook that records the change first, at its path `changes`"] = ""


def why_not_now(calendar: str) -> str | None:
    """A calendar that does not answer allows nothing."""
    try:
        reply = hooks.read(calendar, path="status")
    except HostError as error:
        if error.code != "unknown":
            raise
        return error.message
    if not reply.ok:
        return f"the calendar answered with status {reply.status}"
    answer = reply.json()
    return None if answer.get("open") is True else str(answer.get("reason", "the calendar is closed"))


@policy("change-calendar", grants=["hooks"])
def step(settings: Settings, asked: int | None) -> Outcome:
    """Waits until a change calendar is open, records the change, and goes on as another policy."""
    asked = (asked or 0) + 1
    if reason := why_not_now(settings.calendar):
        if run.info("dry-run") == "true":
            return done({"summary": f"It would wait: {reason}"})
        if asked * ASK_EVERY > timedelta(days=1):
            raise Failure(f"no change was allowed for a day: {reason}")
        run.progress(message=reason)
        return again(ASK_EVERY, asked)
    if settings.tickets:
        # However often this step is repeated, the id makes it one call.
        ticket = hooks.start(settings.tickets, "ticket", path="changes", body={"policy": settings.then})
        if ticket.state == "running":
            return again(ASK_EVERY, asked)
        if ticket.state != "succeeded":
            raise Failure(f"the change could not be recorded: {ticket.failure}")
    return continue_as(settings.then, **settings.settings)

"""The run's own context: its clock, window, log, progress and findings. `print` also writes to its log."""

from datetime import datetime, timedelta, timezone
from typing import Literal

from wit_world.imports import run as host
from wit_world.imports.run import Block

from ._types import call, moment
from ._values import to_json


def info(key: Literal["id", "job", "cluster", "trigger", "event", "dry-run", "moves-started"]) -> str | None:
    return host.info(key)


def is_dry_run() -> bool:
    return host.info("dry-run") == "true"


def now() -> datetime:
    """In the job's time zone; virtual in a dry run."""
    return moment(host.now_ms()).astimezone(timezone(timedelta(seconds=host.utc_offset_secs())))


def blocked() -> Block | None:
    """Why new changes are refused, if they are."""
    return host.blocked()


def window_closes() -> datetime | None:
    closes_ms = host.window_closes_ms()
    return None if closes_ms is None else moment(closes_ms)


def wake_on(event: Literal["out-of-sync", "brokers"]) -> None:
    """Asks for the next step before its delay is over if `event` happens."""
    host.wake_on(event)


def log(message: object, level: Literal["debug", "info", "warn", "error"] = "info") -> None:
    host.log(host.Level[level.upper()], str(message))


def progress(**progress: object) -> None:
    """Operators are shown `stage`, `message`, `done`, `total`, `bytes_done`, `bytes_total` and `seconds_left`."""
    host.progress(to_json(progress))


def finding(
    code: str,
    subject: object,
    message: str,
    *,
    severity: Literal["info", "warning", "critical"] = "warning",
    remedy: str = "",
) -> None:
    """Reports a problem, which stays open until later successful runs check it and omit it."""
    host.finding(code, str(subject), severity, message, remedy)


def not_checked(*findings: tuple[str | None, object | None]) -> None:
    """Keeps the findings with these codes and subjects open, though the run does not report them.

    `None` stands for any. A step that goes on after a failed read keeps all of the job's findings open, unless it
    calls this, even with none.
    """
    host.not_checked([host.Unchecked(code, None if it is None else str(it)) for code, it in findings])


def await_approval(question: str) -> None:
    """Returns once an operator has approved this. Until then the step ends here, and is repeated afterwards."""
    call(host.await_approval, question)

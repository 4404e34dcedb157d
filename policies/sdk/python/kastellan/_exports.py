"""The WIT's exports, on top of the decorated step."""

import gc
import importlib
import io
import json
import linecache
import os
import sys
from traceback import walk_tb

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import lifecycle
from wit_world.imports import run

from ._outcome import Again, ContinueAs, Done
from ._policy import defined
from ._types import Failure, HostError
from ._values import BadValue, read, to_json

SDK_DIR = os.path.dirname(__file__)
MAX_FRAMES = 30
# The standard library imports these on first use, when a component no longer can.
LATE_IMPORTS = ["_strptime", "encodings.ascii", "encodings.latin_1", "encodings.idna", "unicodedata"]
NETWORK_MODULES = {"socket", "ssl", "_ssl", "http.client", "urllib.request", "urllib3", "requests", "httpx"}
NO_NETWORK = (
    "A policy has no network. To reach a service, declare it as [hooks.NAME] in the config, "
    "grant that hook to the job, and call it through kastellan.hooks."
)

sources: dict[str, list[str]] = {}


def prepare() -> None:
    """Runs while the component is built, which is the last time that files can be read."""
    if len(defined) != 1:
        raise RuntimeError(
            f"policy.py must have one function that is decorated with @policy, not {len(defined)}"
        )
    for module_name in LATE_IMPORTS:
        importlib.import_module(module_name)
    project = os.path.dirname(defined[0].step.__code__.co_filename)
    for module in list(sys.modules.values()):
        file = getattr(module, "__file__", None) or ""
        if file.startswith(project + os.sep):
            sources[file] = linecache.getlines(file)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    # A collection would otherwise write to, and so copy, every page of the interpreter's snapshot.
    gc.freeze()


def tried_the_network(error: BaseException) -> bool:
    """Judged by where it failed, since each library has errors of its own for that."""
    causes = [it for it in (error, error.__cause__, error.__context__) if it]
    frames = [frame for it in causes for frame, _ in walk_tb(it.__traceback__)]
    modules = [frame.f_globals.get("__name__") for frame in frames]
    modules += [it.name for it in causes if isinstance(it, ImportError)]
    return any(f"{module}.".startswith(f"{known}.") for module in modules for known in NETWORK_MODULES)


def explain(error: BaseException) -> str:
    """The error first, where a one-line listing shows it, then the policy's own frames."""
    advice = f". {NO_NETWORK}" if tried_the_network(error) else ""
    lines = [f"{type(error).__name__}: {error}{advice}", "Traceback (most recent call last):"]
    frames = [(frame.f_code, number) for frame, number in walk_tb(error.__traceback__)]
    for code, number in [it for it in frames if not it[0].co_filename.startswith(SDK_DIR)][-MAX_FRAMES:]:
        lines.append(f'  File "{os.path.basename(code.co_filename)}", line {number}, in {code.co_name}')
        lines += [f"    {line.strip()}" for line in sources.get(code.co_filename, [])[number - 1 : number]]
    if error.__cause__:
        lines.append(f"Caused by {type(error.__cause__).__name__}: {error.__cause__}")
    return "\n".join(lines)


def failed(code: str, message: str, report: str | None = None) -> lifecycle.Outcome:
    return lifecycle.Outcome_Failed(
        lifecycle.Failure(code, message.encode(errors="replace").decode(), report)
    )


def take_step(state: bytes | None) -> lifecycle.Outcome:
    definition = defined[0]
    arguments = [read(definition.settings, json.loads(run.settings([]))), None]
    if state is not None and len(definition.parameters) > 1:
        arguments[1] = read(definition.parameters[1], json.loads(state), "state")
    try:
        outcome: object = definition.step(*arguments[: len(definition.parameters)])
    except Failure as failure:
        return failed("policy", str(failure), None if failure.report is None else to_json(failure.report))
    match outcome:
        case Done(report):
            return lifecycle.Outcome_Done(to_json(report))
        case Again(delay_ms, next_state):
            return lifecycle.Outcome_Again(lifecycle.Wait(delay_ms, to_json(next_state).encode()))
        case ContinueAs(policy, settings):
            return lifecycle.Outcome_ContinueAs(lifecycle.Handover(policy, to_json(settings)))
    return failed("policy", f"a step must return done(), again(), migrate() or the like, not {outcome!r:.80}")


class Lifecycle(exports.Lifecycle):
    def describe(self) -> str:
        return defined[0].description

    def validate(self, settings: str) -> None:
        try:
            read(defined[0].settings, json.loads(settings))
        except (BadValue, Failure) as error:
            raise Err(str(error)) from None
        except Exception as error:  # noqa: BLE001 - the policy's own code ran
            raise Err(explain(error)) from None

    def step(self, state: bytes | None) -> lifecycle.Outcome:
        try:
            return take_step(state)
        except HostError as error:
            return failed(error.code, error.message)
        except BaseException as error:  # noqa: BLE001 - whatever a policy raises is its run's error
            return failed("policy", explain(error))
        finally:
            sys.stdout.flush()
            sys.stderr.flush()

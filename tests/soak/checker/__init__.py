"""Judges a finished soak from two files: the dump of Kafka's metadata log, and the soak's event log."""

from collections.abc import Callable, Iterator
from pathlib import Path

from ..events import read_events
from . import end_state, freezes, movers, records, standby, throttles
from .history import History
from .metadata import replay

EVENTS = "events.jsonl"
METADATA = "metadata.txt"
SHOWN_PER_CHECK = 10

# A check yields once for each thing that it judges: a violation, or None.
CHECKS: dict[str, Callable[[History], Iterator[str | None]]] = {
    "no acknowledged record lost": records.none_lost,
    "none deleted unread": records.none_deleted_unread,
    "no unthrottled copy between brokers": throttles.between_brokers,
    "no unthrottled copy between directories": throttles.between_dirs,
    "one mover": movers.one_mover,
    "no change that nobody asked for": movers.all_asked_for,
    "nothing new under a freeze": freezes.nothing_new,
    "every config as before": end_state.configs_as_before,
    "every partition at rest": end_state.partitions_at_rest,
    "every acknowledged run there once": standby.every_run_once,
    "every slot fired once": standby.every_slot_once,
    "no node restarted twice": standby.no_node_twice,
    "Kastellan keeps working": end_state.kept_working,
}


def judge(folder: Path) -> bool:
    """Prints each check's count and violations, and says whether all passed."""
    with (folder / METADATA).open() as dump:
        history = History(replay(dump), read_events(folder / EVENTS))
    passed = True
    print(f"\n{'check':<42}{'judged':>8}{'violations':>12}")
    for name, check in CHECKS.items():
        verdicts = list(check(history))
        violations = [verdict for verdict in verdicts if verdict]
        print(f"{name:<42}{len(verdicts):>8}{len(violations):>12}")
        for violation in violations[:SHOWN_PER_CHECK]:
            print(f"    {violation}")
        passed = passed and not violations
    return passed

"""Background threads whose errors fail the soak."""

import threading
import traceback
from collections.abc import Callable

from .steps import Failure


class Workers:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._errors: list[str] = []

    def start(self, name: str, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception:  # noqa: BLE001 - `check` raises it in the main thread
                self._errors.append(f"{name}: {traceback.format_exc()}")

        self._threads.append(threading.Thread(target=guarded, name=name, daemon=True))
        self._threads[-1].start()

    def check(self) -> None:
        if self._errors:
            raise Failure(self._errors.pop(0))

    def stop(self) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join(timeout=10)

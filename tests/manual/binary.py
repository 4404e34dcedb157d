"""Runs the built binary, away from the settings and the data of whoever runs this."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Failure(Exception):
    """Its text is all that the user needs."""


@dataclass(frozen=True)
class Binary:
    folder: Path
    """An empty one to work in."""

    def command(self, *arguments: str) -> list[str]:
        built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/kastellan"
        path = ROOT / os.environ.get("KASTELLAN_BIN", built)
        if not path.is_file():
            raise Failure(f"{path} is missing; build it with: cargo build --bin kastellan")
        return [str(path), *arguments]

    def environment(self) -> dict[str, str]:
        # Help shows the values of Kastellan's variables. The cache of compiled policies saves minutes.
        kept = {name: os.environ[name] for name in ("HOME", "XDG_CACHE_HOME") if name in os.environ}
        return kept | {"XDG_STATE_HOME": str(self.folder)}

    def output(self, *arguments: str) -> str:
        result = subprocess.run(
            self.command(*arguments),
            cwd=self.folder,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
            check=False,
        )
        if result.returncode != 0:
            raise Failure(f"kastellan {' '.join(arguments)} failed: {result.stderr}")
        return result.stdout

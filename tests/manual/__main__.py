"""Writes the generated pages. With --check it writes nothing, and checks the whole manual."""

import argparse
import difflib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import checks, commands, prometheus, settings
from .binary import ROOT, Binary, Failure

MOST_DIFF_LINES = 20


def stale(pages: dict[str, str]) -> Iterator[str]:
    for name, fresh in pages.items():
        path = ROOT / name
        written = path.read_text(encoding="utf-8") if path.exists() else ""
        if written != fresh:
            lines = list(difflib.unified_diff(written.splitlines(), fresh.splitlines(), n=0, lineterm=""))
            yield "\n".join([f"{name} is out of date; run scripts/reference", *lines[2:MOST_DIFF_LINES]])


def faults(root: commands.Command, policies: list[settings.Policy]) -> Iterator[str]:
    names = {policy.name: {setting.name for setting in policy.settings} for policy in policies}
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        page = checks.Page.read(path)
        for line, fault in sorted(
            [*checks.links(page), *checks.toml(page), *checks.commands(page, root, names)]
        ):
            yield f"{path.relative_to(ROOT)}:{line}: {fault}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/reference", description=__doc__)
    parser.add_argument("--check", action="store_true")
    is_check = parser.parse_args().check
    with tempfile.TemporaryDirectory() as folder:
        binary = Binary(Path(folder))
        root, policies = commands.read(binary), settings.read(binary)
        pages = {
            "docs/reference/commands.md": commands.page(root),
            "docs/reference/settings.md": settings.page(policies),
            "docs/reference/prometheus.md": prometheus.page(prometheus.read(binary)),
        }
    if not is_check:
        for name, text in pages.items():
            (ROOT / name).write_text(text, encoding="utf-8")
    elif found := [*stale(pages), *settings.undescribed(policies), *faults(root, policies)]:
        raise Failure("\n".join(found))


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))

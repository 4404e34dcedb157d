"""The little Markdown that the generated pages are written in."""

import re
from collections.abc import Iterable, Sequence


def prose(text: str) -> str:
    """One line, in which only code spans are markup."""
    parts = re.split(r"(`[^`]+`)", " ".join(text.split()))
    return "".join(part if part.startswith("`") else re.sub(r"([*<\[\\])", r"\\\1", part) for part in parts)


def sentence(text: str) -> str:
    return text if not text or text.endswith((".", ":")) else f"{text}."


def codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def page(title: str, source: str, blocks: Iterable[str]) -> str:
    warning = f"<!-- scripts/reference writes this page from {source}. Do not edit it here. -->"
    return "\n\n".join([f"# {title}", warning, *filter(None, blocks)]) + "\n"


def anchor(heading: str) -> str:
    """As GitHub makes it."""
    text = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", heading)
    return re.sub(r"[^\w\- ]", "", text.strip().lower()).replace(" ", "-")

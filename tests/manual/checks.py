"""Finds dead links, broken TOML and commands that do not exist in a page of the manual."""

import re
import shlex
import textwrap
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from .commands import Command
from .markdown import anchor

Fault = tuple[int, str]
"""A line's number, and what is wrong there."""

Settings = Mapping[str, set[str]]
"""The dotted names of each built-in policy's settings."""

FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
CODE_SPAN = re.compile(r"`((?:[^`\n]|\n(?!\n))+)`")
SHELLS = ("sh", "bash", "shell")
# What a command may come after. After any other word, `kastellan` is the name of a user, a folder or a release.
BEFORE_A_COMMAND = re.compile(r"[|&;(!$]+|--|sudo|do|if|then|until|while|time|exec|\w+=.*")
PLACEHOLDER = re.compile(r"[A-Z$.…\[].*")


@dataclass(frozen=True)
class Page:
    path: Path
    text: str

    @staticmethod
    def read(path: Path) -> "Page":
        return Page(path, path.read_text(encoding="utf-8"))

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def blocks(self) -> Iterator[tuple[int, str, str]]:
        """Each fenced block's first line, language and text."""
        for block in FENCE.finditer(self.text):
            yield self.line_of(block.start(2)), block[1], textwrap.dedent(block[2])

    def anchors(self) -> set[str]:
        found: set[str] = set()
        for heading in re.findall(r"(?m)^#+ (.*)", blank(FENCE, self.text)):
            name, repeats = anchor(heading), 0
            while name in found:
                repeats += 1
                name = f"{anchor(heading)}-{repeats}"
            found.add(name)
        return found


def blank(pattern: re.Pattern[str], text: str) -> str:
    """Keeps every offset and line as it is."""
    return pattern.sub(lambda match: re.sub(r".", " ", match[0]), text)


def links(page: Page) -> Iterator[Fault]:
    text = blank(CODE_SPAN, blank(FENCE, page.text))
    for link in re.finditer(r'(?m)(?:\]\(|\b(?:src|href)="|^\[[^\]]+\]: +)([^\s)"]+)', text):
        if re.match(r"[a-z]+:", link[1]):
            continue
        name, _, fragment = unquote(link[1]).partition("#")
        target, line = page.path.parent / name if name else page.path, page.line_of(link.start())
        if not target.exists():
            yield line, f"the link {link[1]} leads to no file"
        elif fragment and target.suffix == ".md" and fragment not in Page.read(target).anchors():
            yield line, f"the link {link[1]} leads to no heading"


def toml(page: Page) -> Iterator[Fault]:
    for line, language, text in page.blocks():
        if language == "toml":
            try:
                tomllib.loads(text)
            except tomllib.TOMLDecodeError as error:
                yield line, f"this example is not TOML: {error}"


def shell_lines(page: Page) -> Iterator[tuple[int, str]]:
    for first, language, text in page.blocks():
        for line in re.finditer(r"(?m)^(?:.*\\\n)*.*", text):
            # Other blocks also hold output, in which a sentence may begin with the program's name.
            if language in SHELLS or re.match(r"\s*(\$ |kastellan [a-z-])", line[0]) and language != "toml":
                yield first + text.count("\n", 0, line.start()), line[0].replace("\\\n", " ")
    for span in CODE_SPAN.finditer(blank(FENCE, page.text)):
        yield page.line_of(span.start()), span[1]


def invocations(line: str) -> Iterator[list[str]]:
    """The arguments of each `kastellan` in a line of shell."""
    lexer = shlex.shlex(line.replace("cargo run -- ", "kastellan "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    try:
        words.extend(lexer)
    except ValueError:
        # A quotation goes on in the next line. The words before it still count.
        pass
    for at, word in enumerate(words):
        if word.rpartition("/")[2] == "kastellan" and (at == 0 or BEFORE_A_COMMAND.fullmatch(words[at - 1])):
            rest = words[at + 1 :]
            yield rest[: next((end for end, it in enumerate(rest) if re.fullmatch(r"[|&;<>()]+", it)), None)]


def invocation_faults(arguments: list[str], root: Command, settings: Settings) -> Iterator[str]:
    command, words = root, iter(arguments)
    positionals, keys = [], []
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            name, has_value, value = word.partition("=")
            flag = next((it for it in command.parameters if name in it.flags()), None)
            if flag is None:
                yield f"`{command.name} --help` lists no flag {name}"
                return
            if flag.needs_value() and not has_value:
                value = next(words, "")
            if name == "--set" and not PLACEHOLDER.fullmatch(value or "KEY"):
                keys.append(value.partition("=")[0])
        elif not command.subcommands:
            positionals.append(word)
        elif word in command.subcommands:
            command = command.subcommands[word]
        elif PLACEHOLDER.fullmatch(word):
            return
        elif word != "help":
            yield f"`{command.name}` has no command {word}"
            return
    if command.path == ("run",) and positionals and positionals[0] in settings:
        policy = positionals[0]
        yield from (f"{policy} has no setting {key}" for key in keys if not is_setting(key, policy, settings))


def is_setting(key: str, policy: str, settings: Settings) -> bool:
    names = settings[policy]
    table, _, member = key.partition(".")
    if table in settings and table in names and member:
        return is_setting(member, table, settings)
    # A table that lists no members takes any.
    return key in names or any(
        key.startswith(f"{name}.") and not any(it.startswith(f"{name}.") for it in names) for name in names
    )


def commands(page: Page, root: Command, settings: Settings) -> Iterator[Fault]:
    for line, text in shell_lines(page):
        for arguments in invocations(text):
            for fault in invocation_faults(arguments, root, settings):
                yield line, fault

"""Reads every command's --help, and writes commands.md."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import markdown
from .binary import Binary
from .markdown import codes, prose, sentence, table

# A flag that more commands than this have is described only once.
MOST_REPEATS = 8

INTRODUCTION = """\
This page has the text of `kastellan COMMAND --help` for every command. [The command line](../guides/command-line.md)
shows how to use them."""


@dataclass(frozen=True)
class Parameter:
    """A flag or an argument."""

    syntax: str
    meaning: str
    """As Markdown."""

    def flags(self) -> list[str]:
        return re.findall(r"--?\w[\w-]*", re.split(r"[<\[]", self.syntax)[0])

    def needs_value(self) -> bool:
        return " <" in self.syntax


@dataclass
class Command:
    path: tuple[str, ...]
    about: list[str] = field(default_factory=list)
    usage: str = ""
    parameters: list[Parameter] = field(default_factory=list)
    subcommands: dict[str, "Command"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """The rest of the help, such as examples, as Markdown."""

    @property
    def name(self) -> str:
        return " ".join(("kastellan", *self.path))

    def walk(self) -> Iterator["Command"]:
        yield self
        for subcommand in self.subcommands.values():
            yield from subcommand.walk()


def read(binary: Binary, path: tuple[str, ...] = ()) -> Command:
    about, _, rest = binary.output(*path, "--help").partition("Usage: ")
    usage, _, rest = rest.partition("\n\n")
    command = Command(path, about.strip().split("\n\n"), textwrap.dedent(" " * len("Usage: ") + usage))
    # A section is a heading with the indented lines under it, or a paragraph.
    for section in re.split(r"\n\n(?=\S)", rest.strip()):
        heading, _, body = section.partition("\n")
        names = [name for name in re.findall(r"(?m)^  ([a-z][\w-]*)(?:  |$)", body) if name != "help"]
        if not body.startswith(" "):
            command.notes.append(prose(section))
        elif re.match(r" +(--?\w|<\w|\[\w)", body):
            command.parameters += parameters(body)
        elif names and "COMMAND" in usage:
            command.subcommands |= {name: read(binary, (*path, name)) for name in names}
        else:
            command.notes += [prose(heading), f"```text\n{textwrap.dedent(body)}\n```"]
    return command


def parameters(section: str) -> Iterator[Parameter]:
    # The lines that go on with a description are indented further than any flag.
    for entry in re.split(r"\n(?= {2,6}\S)", section):
        syntax, *meaning = re.split(r"\s{2,}", entry.strip(), maxsplit=1)
        paragraphs = re.split(r"\n\s*\n|\n +(?=- )", "".join(meaning))
        lines = [re.sub(r"^- ([\w-]+)", r"`\1`", " ".join(it.split())) for it in paragraphs]
        yield Parameter(syntax, " ".join(filter(None, map(describe, lines))))


def describe(meaning: str) -> str:
    """Turns what clap adds in brackets into sentences."""
    text, *additions = re.split(r"\s*\[(default|env|possible values|alias(?:es)?): ([^\]]*)\]", meaning)
    sentences = [prose(text)]
    for kind, value, rest in zip(additions[::3], additions[1::3], additions[2::3], strict=True):
        if kind == "default":
            sentences.append(f"Default: {prose(value) if ' ' in value else codes([value])}")
        elif kind == "env":
            sentences.append(f"Environment variable: `{value.rstrip('=')}`")
        else:
            sentences.append(
                f"{'One of' if kind == 'possible values' else 'Also'}: {codes(value.split(', '))}"
            )
        sentences.append(prose(rest))
    return " ".join(sentence(text) for text in sentences if text)


def parameter_table(listed: list[Parameter]) -> str:
    rows = [(f"`{it.syntax}`", it.meaning) for it in listed]
    return table(("Argument or flag", "Meaning"), rows) if rows else ""


def described(command: Command) -> list[Parameter]:
    return [it for it in command.parameters if (it.meaning or it.flags()) and "--help" not in it.flags()]


def link(command: Command) -> str:
    name = " ".join(command.path)
    return f"[`{name}`](#{markdown.anchor(name)})"


def page(root: Command) -> str:
    leaves = [command for command in root.walk() if not command.subcommands]
    counts = Counter(it for command in leaves for it in described(command) if it.flags())
    everywhere = [it for it, count in counts.items() if count == len(leaves)]
    common = [it for it, count in counts.items() if MOST_REPEATS < count < len(leaves)]
    index = [(link(it), sentence(prose(it.about[0]))) for it in root.subcommands.values()]
    blocks = [
        INTRODUCTION,
        table(("Command", "What it does"), index),
        *root.notes,
        "## Shared flags",
        "Every command takes these flags.",
        parameter_table(everywhere),
    ]
    if common:
        blocks += ["Several commands take these flags, and name them below.", parameter_table(common)]
    for command in list(root.walk())[1:]:
        blocks.append(f"{'#' * (len(command.path) + 1)} {' '.join(command.path)}")
        blocks += [sentence(prose(paragraph)) for paragraph in command.about]
        own = [it for it in described(command) if it not in everywhere and it not in common]
        if not command.subcommands:
            if (usage := command.usage.replace(" [OPTIONS]", "")) != command.name:
                blocks.append(f"```text\n{usage}\n```")
            blocks.append(parameter_table(own))
            if shared := [it.flags()[-1] for it in command.parameters if it in common]:
                blocks.append(f"It also takes the [shared flags](#shared-flags) {codes(shared)}.")
        blocks += command.notes
    return markdown.page("Commands and flags", "the binary's --help", blocks)

"""Each check of the manual fails on a made-up fault, and passes what is right."""

import tempfile
import unittest
from collections.abc import Iterable
from pathlib import Path

from . import checks, commands, settings
from .__main__ import stale
from .binary import Binary

TARGET = "\n\nTarget:\n      --config <FILE>  The config [env: KASTELLAN_CONFIG=]\n"
HELP: dict[tuple[str, ...], str] = {
    (): "Does it\n\nUsage: kastellan [OPTIONS] <COMMAND>\n\nCommands:\n  run   Run\n  runs  Steer\n  help  Help",
    ("runs",): "Steer\n\nUsage: kastellan runs <COMMAND>\n\nCommands:\n  list  List",
    ("runs", "list"): """List

Usage: kastellan runs list [OPTIONS]

Options:
      --sort <FIELD>  Sort by a field, or by
                      -FIELD [default: id]
  -f, --follow        Follow""",
    ("run",): """Run

Usage: kastellan run [OPTIONS] <POLICY>

Options:
      --set <KEY=VALUE>
          One setting

      --mode <MODE>
          How

          Possible values:
          - fast: At once
          - slow: Later

          [default: slow]

Policies:
  audit    Checks
  migrate  Moves""",
}
SETTINGS = {"migrate": {"plan", "throttle", "throttle.max"}, "rebalance": {"migrate", "factors"}}


class MadeUpBinary(Binary):
    def output(self, *arguments: str) -> str:
        return HELP[arguments[:-1]] + TARGET


class Checks(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.root = commands.read(MadeUpBinary(self.folder))

    def page(self, text: str) -> checks.Page:
        path = self.folder / "page.md"
        path.write_text(text, encoding="utf-8")
        return checks.Page(path, text)

    def command_faults(self, text: str) -> list[checks.Fault]:
        return list(checks.commands(self.page(text), self.root, SETTINGS))

    def assert_one(self, faults: Iterable[checks.Fault], line: int, part: str) -> None:
        [(found, fault)] = faults
        self.assertEqual(found, line)
        self.assertIn(part, fault)

    def test_a_link_needs_its_file_and_its_heading(self) -> None:
        other = "# `[jobs.NAME]` and más\n## Twice\n## Twice\n```sh\n# a comment\n```\n"
        (self.folder / "other.md").write_text(other, encoding="utf-8")
        good = "# Own\n[a](other.md#jobsname-and-más) [b](other.md#twice-1) [c](#own) [d](https://x.example) `[e](f)`"
        self.assertEqual(list(checks.links(self.page(good))), [])
        for text, part in [
            ("[two\nlines](gone.md)", "no file"),
            ('\n<img src="gone.png">', "no file"),
            ("\n[name]: gone.md", "no file"),
            ("\n[a](other.md#twice-2)", "no heading"),
            ("\n[a](other.md#a-comment)", "no heading"),
            ("\n[a](#twice)", "no heading"),
        ]:
            with self.subTest(text):
                self.assert_one(checks.links(self.page(text)), 2, part)

    def test_a_toml_example_must_parse(self) -> None:
        self.assertEqual(list(checks.toml(self.page('```toml\na = "5m"\n```\n```sh\na = 5m\n```'))), [])
        self.assert_one(checks.toml(self.page("1. Write:\n   ```toml\n   a = 5m\n   ```")), 3, "not TOML")

    def test_commands_that_exist_pass(self) -> None:
        text = """`kastellan COMMAND --any`, `kastellan help runs` and `kastellan --config a.toml runs list -f`.
```sh
kastellan runs list --sort -size | jq --raw-output .   # kastellan lost
sudo install kastellan /usr/local/bin
kastellan run rebalance --set migrate.throttle.max=1MB/s --set=factors.orders=3 --set KEY=VALUE
kastellan run mine.wasm --set any=1
```"""
        self.assertEqual(self.command_faults(text), [])

    def test_an_unknown_command_flag_or_setting_fails(self) -> None:
        for text, part in [
            ("\n`kastellan runs\nlost`", "no command lost"),
            ("\n`kastellan runs list --set a=1`", "no flag --set"),
            ("```sh\nkastellan run audit \\\n  --lost\n```", "no flag --lost"),
            ("```sh\ncd a && A=1 ./kastellan lost\n```", "no command lost"),
            ("```sh\nkubectl exec pod -- kastellan lost\n```", "no command lost"),
            ("```sh\ncargo run -- lost\n```", "no command lost"),
            ("```console\n$ kastellan lost\n```", "no command lost"),
            ("\n`kastellan run migrate --set throttle.lost=1`", "no setting throttle.lost"),
            ("\n`kastellan run rebalance --set migrate.lost=1`", "no setting migrate.lost"),
        ]:
            with self.subTest(text):
                self.assert_one(self.command_faults(text), 2, part)

    def test_a_page_that_differs_or_is_missing_is_stale(self) -> None:
        path = str(self.page("old\n").path)
        self.assertEqual(list(stale({path: "old\n"})), [])
        self.assertIn("-old\n+new", "".join(stale({path: "new\n"})))
        self.assertIn("out of date", "".join(stale({f"{path}.gone": "new\n"})))

    def test_both_layouts_of_help_become_rows(self) -> None:
        page = commands.page(self.root)
        self.assertIn("| `--sort <FIELD>` | Sort by a field, or by -FIELD. Default: `id`. |", page)
        self.assertIn("| How. Possible values: `fast`: At once. `slow`: Later. Default: `slow`. |", page)
        self.assertEqual(page.count("`--config <FILE>`"), 1)
        self.assertEqual([it.path for it in self.root.walk()], [(), ("run",), ("runs",), ("runs", "list")])

    def test_settings_get_dotted_names_and_need_a_description(self) -> None:
        rate = {
            "type": ["string", "number"],
            "examples": ["5MiB/s"],
            "description": "Top.\nDefault: 1.5MiB/s.",
        }
        throttle = {"anyOf": [{"type": "object", "properties": {"max": rate}}, {"type": "null"}]}
        schema = {"properties": {"throttle": throttle}, "required": ["throttle"]}
        rows = list(settings.settings(schema, "", []))
        wanted = [("throttle", "table", "required", ""), ("throttle.max", "rate", "`1.5MiB/s`", "Top.")]
        self.assertEqual(rows, [settings.Setting(*row) for row in wanted])
        [fault] = settings.undescribed([settings.Policy("migrate", "", rows)])
        self.assertTrue(fault.endswith(": throttle"), fault)

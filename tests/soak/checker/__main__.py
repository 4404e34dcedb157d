"""Judges the logs that a soak has kept: `python3 -m soak.checker FOLDER`, from the folder `tests`."""

import argparse
import sys
from pathlib import Path

from . import judge

parser = argparse.ArgumentParser(prog="soak.checker", description=__doc__)
parser.add_argument("folder", type=Path)
sys.exit(0 if judge(parser.parse_args().folder) else 1)

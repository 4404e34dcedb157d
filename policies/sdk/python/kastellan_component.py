"""What `kastellan policy build` wraps as a component: the project's policy.py, behind the WIT's exports."""

import importlib

from kastellan._exports import Lifecycle, prepare

importlib.import_module("policy")
prepare()

__all__ = ["Lifecycle"]

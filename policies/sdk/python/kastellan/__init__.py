"""Write a Kastellan policy in Python: decorate a step function with `policy`."""

from . import (
    configs,
    elect,
    hooks,
    metadata,
    metrics,
    nodes,
    quorum,
    quotas,
    reassign,
    retention,
    run,
    storage,
    throttle,
)
from ._outcome import Outcome, again, continue_as, done, migrate, rebalance
from ._policy import Grant, policy
from ._types import Failure, HostError, PartitionId, Refusal, Target
from ._units import Rate, Size
from .metadata import Broker, Partition, Region, Topic

__all__ = [
    "Broker",
    "Failure",
    "Grant",
    "HostError",
    "Outcome",
    "Partition",
    "PartitionId",
    "Rate",
    "Refusal",
    "Region",
    "Size",
    "Target",
    "Topic",
    "again",
    "configs",
    "continue_as",
    "done",
    "elect",
    "hooks",
    "metadata",
    "metrics",
    "migrate",
    "nodes",
    "policy",
    "quorum",
    "quotas",
    "reassign",
    "rebalance",
    "retention",
    "run",
    "storage",
    "throttle",
]

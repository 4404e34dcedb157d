from dataclasses import dataclass
from typing import Annotated

from kastellan import Outcome, done, metadata, policy, run


@dataclass
class Settings:
    min_replicas: Annotated[int, "The fewest replicas that a partition may have", {"minimum": 1}] = 2


@policy("policy-name", grants=[])
def step(settings: Settings) -> Outcome:
    """Finds topics with too few replicas."""
    topics = [topic for topic in metadata.topics() if not topic.internal]
    thin = []
    for topic in topics:
        if any(len(partition.replicas) < settings.min_replicas for partition in topic.partitions):
            message = f"{topic.name} has a partition with fewer than {settings.min_replicas} replicas"
            run.finding("too-few-replicas", topic.name, message, remedy="Raise its replication factor.")
            thin.append(topic.name)
    print(f"checked {len(topics)} topics")
    return done({"thin": thin})

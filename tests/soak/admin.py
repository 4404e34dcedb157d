"""Admin calls to Kafka, through kafka-python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import AlterConfigOp, ConfigResource, OffsetSpec
from kafka.errors import KafkaError, TopicAlreadyExistsError, UnknownTopicOrPartitionError

T = TypeVar("T")
PartitionId = tuple[str, int]


@dataclass(frozen=True)
class TopicView:
    id: str
    # By partition. During a move, the target comes first.
    replicas: dict[int, list[int]]


class Admin:
    """One thread's client. Each call gives None or False if Kafka did not answer it, and may be repeated."""

    def __init__(self, bootstrap: str, timeout_secs: int) -> None:
        self._config = {
            "bootstrap_servers": bootstrap.split(","),
            "client_id": "soak",
            "request_timeout_ms": timeout_secs * 1000,
            "bootstrap_timeout_ms": timeout_secs * 1000,
        }
        self._client: Any = None

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _call(self, call: Callable[[Any], T]) -> T | None:
        try:
            self._client = self._client or KafkaAdminClient(**self._config)
            return call(self._client)
        except (KafkaError, OSError):
            # The client would go on asking the same dead broker.
            self.close()
            return None

    def topics(self) -> dict[str, TopicView] | None:
        def view(topic: dict[str, Any]) -> TopicView:
            return TopicView(
                str(topic["topic_id"]),
                {it["partition_index"]: it["replica_nodes"] for it in topic["partitions"]},
            )

        return self._call(lambda client: {it["name"]: view(it) for it in client.describe_topics()})

    def log_dirs(self, broker: int, wanted: dict[str, list[int]]) -> tuple[dict[str, str], list[str]] | None:
        """The directory of each replica, and the replicas that are being copied to another."""
        answer = self._call(lambda client: client.describe_log_dirs(wanted, [broker])[0]["log_dirs"])
        if not answer or any(dir["error_code"] for dir in answer):
            return None
        logs = [
            (f"{topic['name']}-{it['partition_index']}", dir["log_dir"].rsplit("/")[-1], it["is_future_key"])
            for dir in answer
            for topic in dir["topics"]
            for it in topic["partitions"]
        ]
        return {name: dir for name, dir, future in logs if not future}, [it[0] for it in logs if it[2]]

    def is_empty_on(self, broker: int, topic: str, partitions: list[int]) -> bool:
        answer = self._call(lambda client: client.describe_log_dirs({topic: partitions}, [broker])[0])
        return answer is not None and not any(
            it["partition_size"]
            for dir in answer["log_dirs"]
            for logs in dir["topics"]
            for it in logs["partitions"]
        )

    def first_offsets(self, partitions: list[PartitionId]) -> dict[PartitionId, int] | None:
        specs = {TopicPartition(*id): OffsetSpec.EARLIEST for id in partitions}
        answer = self._call(lambda client: client.list_partition_offsets(specs))
        return answer and {(id.topic, id.partition): it.offset for id, it in answer.items()}

    def moving(self) -> list[PartitionId] | None:
        return self._call(lambda client: sorted(map(tuple, client.list_partition_reassignments())))

    def active_controller(self) -> int | None:
        quorum = self._call(lambda client: client.describe_metadata_quorum()["topics"][0]["partitions"][0])
        return quorum["leader_id"] if quorum and not quorum["error"] and quorum["leader_id"] > 0 else None

    def reassign(self, partition: PartitionId, replicas: list[int] | None) -> bool:
        """Without replicas, cancels the partition's move. A refusal is an answer too."""
        wanted = {TopicPartition(*partition): replicas}
        return self._call(lambda client: client.alter_partition_reassignments(wanted)) is not None

    def set_configs(self, kind: str, name: str, values: dict[str, str | None]) -> bool:
        """None removes a value."""
        changes = {
            key: (AlterConfigOp.DELETE if value is None else AlterConfigOp.SET, value)
            for key, value in values.items()
        }
        resources = [ConfigResource(kind.upper(), name, changes)]
        answer = self._call(lambda client: client.alter_configs(resources, raise_on_unknown=False))
        return answer == {kind: {name: "OK"}}

    def create_topic(self, name: str, replicas: dict[int, list[int]], configs: dict[str, str]) -> bool:
        topic = {name: {"assignments": replicas, "configs": configs}}
        return self._ensure(lambda client: client.create_topics(topic), TopicAlreadyExistsError)

    def delete_topic(self, name: str) -> bool:
        return self._ensure(lambda client: client.delete_topics([name]), UnknownTopicOrPartitionError)

    def _ensure(self, call: Callable[[Any], object], done_already: type[Exception]) -> bool:
        def attempt(client: Any) -> bool:
            try:
                call(client)
            except done_already:
                pass
            return True

        return bool(self._call(attempt))

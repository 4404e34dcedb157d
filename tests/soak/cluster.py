"""The soak's own Kafka cluster, through scripts/kafka."""

import os
import subprocess
from pathlib import Path

from .steps import Failure, Steps, until

SCRIPT = Path(__file__).parents[2] / "scripts/kafka"
BROKERS = (1, 2, 3, 4)
RACKS = {1: "a", 2: "b", 3: "c", 4: "a"}
PROPERTIES = (
    # Small fetches and short windows make Kafka honour small rates, so a few megabytes take seconds to copy.
    "replica.fetch.max.bytes=32768",
    "replica.fetch.response.max.bytes=65536",
    "replication.quota.window.num=3",
    "alter.log.dirs.replication.quota.window.num=3",
    # A client must not bring a deleted topic back.
    "auto.create.topics.enable=false",
    # Less work while nothing happens.
    "metadata.max.idle.interval.ms=5000",
)


class Cluster:
    def __init__(self) -> None:
        self.bootstrap = ""
        self.folder = Path()
        self._scripts: list[subprocess.Popen[bytes]] = []

    def refuse_if_in_use(self) -> None:
        for node in BROKERS:
            if subprocess.run([SCRIPT, "pid", str(node)], capture_output=True, check=False).returncode == 0:
                port = os.environ["KASTELLAN_KAFKA_PORT"]
                raise Failure(f"a cluster is up on port {port}; take it down, or set KASTELLAN_KAFKA_PORT")

    def up(self) -> Steps:
        settings = [word for setting in PROPERTIES for word in ("--set", setting)]
        yield from self.call("up", "--brokers", str(len(BROKERS)), "--log-dirs", "2", *settings)
        self.bootstrap, self.folder = self._ask("bootstrap"), Path(self._ask("dir"))

    def down(self) -> None:
        # A `start` that is under way would launch its node again.
        for script in self._scripts:
            script.terminate()
            script.wait()
        subprocess.run([SCRIPT, "down"], check=True, start_new_session=True)

    def call(self, *arguments: str) -> Steps:
        script = subprocess.Popen([SCRIPT, *arguments], stdout=subprocess.DEVNULL)
        self._scripts.append(script)
        what = f"scripts/kafka {' '.join(arguments)}"
        yield from until(what, lambda: script.poll() is not None, limit_secs=1800)
        self._scripts.remove(script)
        if script.returncode != 0:
            raise Failure(f"{what} failed")

    def pid(self, node: int) -> int:
        return int(self._ask("pid", str(node)))

    def log_dirs(self, broker: int) -> list[str]:
        return [f"{self.folder}/{broker}/data-{n}" for n in (1, 2)]

    def dump_metadata(self, node: int, to: Path) -> None:
        segments = sorted((self.folder / f"{node}/metadata/__cluster_metadata-0").glob("*.log"))
        files = ",".join(map(str, segments))
        to.write_text(self._ask("tool", "dump-log", "--cluster-metadata-decoder", "--files", files))

    def copy_logs(self, to: Path) -> None:
        for log in self.folder.glob("[1-9]/log*") if self.bootstrap else ():
            (to / f"kafka-{log.parent.name}.{log.name}").write_bytes(log.read_bytes())

    def _ask(self, *arguments: str) -> str:
        return subprocess.check_output([SCRIPT, *arguments], text=True).strip()

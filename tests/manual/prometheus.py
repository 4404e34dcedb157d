"""Scrapes a busy server, and writes prometheus.md."""

import re
import socket
import subprocess
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from . import markdown
from .binary import ROOT, Binary, Failure
from .markdown import codes, prose, table

CONFIG = Path(__file__).with_name("busy.toml")
PATIENCE_SECS = 600

INTRODUCTION = """\
A server gives these metrics at `GET /metrics`. If it has [tokens](http.md#who-may-call), Prometheus needs one with the
role `viewer` that is not limited to some jobs or clusters. [`dist/alerts.yml`](../../dist/alerts.yml) has alert rules to
start from. For the figures that Kastellan reads from Kafka, see [Status and metrics](metrics.md).

- A value that is unknown is left out. It is never shown as 0.
- A standby gives only `kastellan_leader`, so that no alert fires twice.
- Dry runs are not counted.
- The label `kastellan_job` is the job's name, since Prometheus uses `job` itself. It is empty for a run without a job.
- A cluster that you remove from the config disappears once it has no unfinished work."""


@dataclass(frozen=True)
class Metric:
    name: str
    type: str
    labels: list[str]
    meaning: str


def declared() -> set[str]:
    """A scrape leaves out a metric that has no value yet, so only the source can tell when it has them all."""
    source = (ROOT / "engine/http/src/metrics.rs").read_text(encoding="utf-8")
    return {f"kastellan_{name}" for name in re.findall(r'"([a-z_]+)",\s*"[A-Z0-9]', source)}


def parse(scrape: str) -> dict[str, Metric]:
    metrics = {}
    for name, meaning, kind, series in re.findall(
        r"(?m)^# HELP (\S+) (.*)\n# TYPE \S+ (\S+)\n(\w.*)", scrape
    ):
        labels = sorted(re.findall(r'(\w+)="', series))
        metrics[name] = Metric(f"{name}_total" if kind == "counter" else name, kind, labels, meaning)
    return metrics


def read(binary: Binary) -> list[Metric]:
    log = binary.folder / "server.log"
    command = binary.command("serve", "--config", str(CONFIG), "--listen", "127.0.0.1:0")
    with socket.socket() as webhook, log.open("w") as output:
        # Nothing listens on it, and a failed delivery is counted too.
        webhook.bind(("127.0.0.1", 0))
        environment = binary.environment() | {"WEBHOOK_URL": f"http://127.0.0.1:{webhook.getsockname()[1]}"}
        with subprocess.Popen(command, env=environment, stdout=output, stderr=output) as server:
            try:
                return await_all(server, log)
            finally:
                server.kill()


def await_all(server: subprocess.Popen[bytes], log: Path) -> list[Metric]:
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    wanted, deadline = declared(), time.monotonic() + PATIENCE_SECS
    metrics: dict[str, Metric] = {}
    while server.poll() is None and time.monotonic() < deadline:
        if url := re.search(r"http://127\.0\.0\.1:[1-9]\d*", log.read_text(encoding="utf-8")):
            with client.open(f"{url[0]}/metrics", timeout=PATIENCE_SECS) as answer:
                metrics |= parse(answer.read().decode())
            if wanted <= metrics.keys():
                return sorted(metrics.values(), key=lambda metric: metric.name)
        time.sleep(0.25)
    missing = ", ".join(sorted(wanted - metrics.keys()))
    raise Failure(
        f"{log.read_text(encoding='utf-8')[-2000:]}\nA server with {CONFIG} gave no value for: {missing}"
    )


def page(metrics: list[Metric]) -> str:
    rows = [(f"`{it.name}`", it.type, codes(it.labels), prose(it.meaning)) for it in metrics]
    blocks = [INTRODUCTION, table(("Metric", "Type", "Labels", "Meaning"), rows)]
    return markdown.page("Prometheus metrics", "engine/http/src/metrics.rs", blocks)

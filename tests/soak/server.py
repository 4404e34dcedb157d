"""One `kastellan serve` with its data folder, driven through documented commands, signals and routes."""

import json
import os
import re
import signal
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from .steps import PATIENCE_SECS, Failure, Steps, until

CONFIG = """\
listen = "127.0.0.1:0"
data_dir = "data"

[api]
grants = ["retention"]

[clusters.{cluster}]
bootstrap_servers = "{bootstrap}"
default_jobs = false
"""
# A variable such as KASTELLAN_SERVER would aim the commands at somebody's real server.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("KASTELLAN_") or k == "KASTELLAN_LOG"}


class Server:
    def __init__(self, binary: Path, folder: Path, bootstrap: str, instance: str, cluster: str) -> None:
        # A server that is restored from another's backup has the same `instance`.
        self.instance = instance
        self.folder, self.cluster = folder, cluster
        # Whether it may be asked: it has started, and no fault holds it.
        self.up = False
        self._binary, self._bootstrap = binary, bootstrap
        self._process: subprocess.Popen[bytes] | None = None
        self._port = 0
        (folder / "data").mkdir(parents=True)
        self.configure(cluster)

    def __str__(self) -> str:
        return self.folder.name

    def configure(self, cluster: str) -> None:
        (self.folder / "kastellan.toml").write_text(CONFIG.format(cluster=cluster, bootstrap=self._bootstrap))

    def start(self) -> Steps:
        path = self.folder / "log"
        with path.open("ab") as log:
            start = log.tell()
            command = self._command("serve")
            self._process = subprocess.Popen(command, env=ENVIRONMENT, stdout=log, stderr=log)

        def listening() -> bool:
            self.check_alive()
            found = re.search(rb"listening on http://127\.0\.0\.1:(\d+)", path.read_bytes()[start:])
            self._port = int(found[1]) if found else 0
            return bool(found)

        yield from until(f"{self} to listen", listening)
        self.up = True

    def check_alive(self) -> None:
        if self._process and self._process.poll() is not None:
            raise Failure(f"{self} ended by itself, with status {self._process.returncode}")

    def send(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def stop(self, number: signal.Signals | None) -> Steps:
        """With no signal, it has had one already."""
        self.up = False
        if process := self._process:
            if number:
                process.send_signal(number)
            yield from until(f"{self} to stop", lambda: process.poll() is not None)
        self._process = None

    def kill(self) -> None:
        self.up = False
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None

    def run_command(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        command = self._command(*arguments)
        return subprocess.run(
            command, env=ENVIRONMENT, capture_output=True, text=True, timeout=PATIENCE_SECS, check=False
        )

    def get(self, path: str) -> Any:
        status, answer = self._request("GET", path, None)
        if status != 200:
            raise Failure(f"{self} answered GET {path} with {status}: {answer}")
        return answer

    def knows(self, cluster: str) -> bool:
        return any(it["name"] == cluster for it in self.get("/v1/clusters")["items"])

    def lease_states(self) -> set[str]:
        status, answer = self._request("GET", f"/v1/clusters/{self.cluster}/leases", None)
        return {it["state"] for it in answer["items"]} if status == 200 else {"unknown"}

    def post(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """The answer, or None if the request was refused."""
        status, answer = self._request("POST", path, json.dumps(body or {}))
        if status >= 300:
            print(f"{'':14}{self} answers POST {path} with {status}: {answer['detail']:.200}")
        return answer if status < 300 else None

    def post_cluster(self, path: str, body: dict[str, Any] | None = None) -> Any:
        return self.post(f"/v1/clusters/{self.cluster}/{path}", body)

    def exchange(self, method: str, path: str, body: str | None, key: str, secs: float) -> tuple[int, Any]:
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=secs)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    def _request(self, method: str, path: str, body: str | None) -> tuple[int, Any]:
        try:
            status, answer = self.exchange(method, path, body, "", PATIENCE_SECS)
        except OSError as error:
            raise Failure(f"{self} did not answer {method} {path}: {error}") from error
        if status == 500:
            raise Failure(f"{self} answered {method} {path} with 500: {answer}")
        return status, answer

    def _command(self, *arguments: str) -> list[str | Path]:
        return [self._binary, *arguments, "--config", self.folder / "kastellan.toml"]

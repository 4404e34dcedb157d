"""The soak's own PostgreSQL, through scripts/postgres, and each server's way to it."""

import os
import select
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts/postgres"


class Database:
    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port: int = free.getsockname()[1]
        self.url = ""

    def call(self, command: str) -> str:
        environment = {**os.environ, "KASTELLAN_POSTGRES_PORT": str(self.port)}
        return subprocess.check_output([SCRIPT, command], env=environment, text=True).strip()

    def up(self) -> None:
        self.url = self.call("up")


class Proxy:
    def __init__(self, database: Database) -> None:
        # While it is set, nothing passes and no connection is closed.
        self.is_cut = False
        # The next transaction that creates a run is committed, and its connection breaks before the answer.
        self.loses_an_answer = False
        self._database, self._listener = database, socket.create_server(("127.0.0.1", 0))
        own = self._listener.getsockname()[1]
        self.url = database.url.replace(f":{database.port}/", f":{own}/") + "?sslmode=disable"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._pass, args=(self._listener.accept()[0],), daemon=True).start()

    def _pass(self, client: socket.socket) -> None:
        is_doomed = is_mute = False
        with (
            client,
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self._database.port)) as server,
        ):
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 16)
                while self.is_cut:
                    time.sleep(0.05)
                if not data or (source is server and is_mute):
                    return
                if source is client and self.loses_an_answer and b'"idempotency_key"' in data:
                    is_doomed, self.loses_an_answer = True, False
                is_mute = is_mute or (is_doomed and source is client and b"COMMIT\0" in data)
                (server if source is client else client).sendall(data)

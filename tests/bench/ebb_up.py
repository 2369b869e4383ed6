"""An `ebb up` that the benchmark starts."""

import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from components import SHORT_WINDOW, service
from kubernetes import Object
from runners import Process
from timing import until
from traffic import Site

IDLE_SECONDS = 5


@dataclass(frozen=True)
class Server:
    ebb: str
    data_dir: str
    port: int

    def command(self, *words: str, given: str = "") -> str:
        command = [self.ebb, *words, "--data-dir", self.data_dir]
        result = subprocess.run(command, input=given, text=True, check=False, capture_output=True)
        if result.returncode != 0:
            raise RuntimeError(f"ebb {words[0]} failed: {result.stderr}")
        return result.stdout

    @contextmanager
    def up(self) -> Iterator[int]:
        """Run ebb, and give its process id."""
        command = [self.ebb, "up", "--data-dir", self.data_dir, "--port", str(self.port)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                yield process.pid
            finally:
                process.kill()

    def status(self, name: str) -> int | None:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            try:
                connection.request("GET", "/", headers={"Host": f"{name}.default.localhost"})
            except ConnectionRefusedError:
                return None
            response = connection.getresponse()
            response.read()
            return response.status

    def until_listening(self) -> None:
        until("ebb listens", lambda: self.status("none"))

    def site(self, name: str) -> Site:
        return Site(f"127.0.0.1:{self.port}", f"{name}.default.localhost")

    def process(self, pid: int) -> Process:
        return Process(pid, str(Path(self.data_dir, "compiled-components").resolve()))

    def get(self, name: str) -> None:
        if (status := self.status(name)) != 200:
            raise RuntimeError(f"{name} answered {status}")

    def deploy(self, name: str) -> None:
        self.until_listening()
        self.apply([service(name, "bundled://hello", SHORT_WINDOW)])

    def apply(self, manifests: list[Object], *flags: str) -> None:
        self.command("apply", "-f", "-", *flags, given="\n---\n".join(map(json.dumps, manifests)))

    def services(self) -> list[Object]:
        return list(json.loads(self.command("status", "--output", "json"))["services"])

    def until_no_pods(self) -> None:
        def is_asleep() -> bool:
            return not any(revision["pods"] for service in self.services() for revision in service["revisions"])

        until("the pods are gone", is_asleep, every=1)
        time.sleep(IDLE_SECONDS)


@contextmanager
def fresh_server(ebb: str) -> Iterator[Server]:
    """With a free port and a new data directory. It is not yet running."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as data_dir:
        yield Server(ebb, data_dir, port)

"""Measure `ebb up` with the component of examples/hello.yaml, and print the figures as a Markdown table."""

import argparse
import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from figures import HEADER, Figure, Reference
from timing import until

RUNS = 9
SETTLING_SECONDS = 3


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


@dataclass(frozen=True)
class Machine:
    ebb: str
    data_dir: str
    port: int

    def command(self, *words: str, given: str = "") -> str:
        command = [self.ebb, *words, "--data-dir", self.data_dir]
        return subprocess.run(command, input=given, text=True, check=True, capture_output=True).stdout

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

    def get(self, name: str) -> None:
        if (status := self.status(name)) != 200:
            raise RuntimeError(f"{name} answered {status}")

    def deploy(self, name: str) -> None:
        until("ebb listens", lambda: self.status(name))
        template = {
            "metadata": {"annotations": {"autoscaling.knative.dev/window": "6s"}},
            "spec": {"runtimeClassName": "wasm", "containers": [{"image": "bundled://hello"}]},
        }
        kind = {"apiVersion": "serving.knative.dev/v1", "kind": "Service"}
        service = {**kind, "metadata": {"name": name}, "spec": {"template": template}}
        self.command("apply", "-f", "-", given=json.dumps(service))

    def until_no_pods(self) -> None:
        def is_asleep() -> bool:
            services = json.loads(self.command("status", "--output", "json"))["services"]
            return not any(revision["pods"] for service in services for revision in service["revisions"])

        until("the pods are gone", is_asleep, every=1)
        time.sleep(SETTLING_SECONDS)


def memory(pid: int, when: str) -> list[Figure]:
    """The first is what a kubelet calls resident. The second adds the pages of files, which the kernel can drop."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    names = {"RssAnon": f"resident, {when}", "VmRSS": "the same with the mapped binary"}
    return [Figure(name, "MiB", [int(fields[field].split()[0]) / 1024]) for field, name in names.items()]


def first_start(machine: Machine) -> list[Figure]:
    with machine.up() as pid:
        machine.deploy("app-0")
        machine.until_no_pods()
        return memory(pid, "idle, after compiling")


def restart(machine: Machine) -> list[Figure]:
    times, bare, idle = [], [], []

    def answer() -> None:
        until("the Service answers", lambda: machine.status("app-0") == 200, every=0.002)

    for _ in range(RUNS):
        start = time.perf_counter()
        with machine.up() as pid:
            answer()
            times.append((time.perf_counter() - start) * 1000)
            time.sleep(1)
            idle = memory(pid, "idle")
        bare.append(milliseconds(lambda: subprocess.check_output([machine.ebb, "--version"])))
    return [
        Figure("first answer after kill -9 and a start", "ms", times, Reference("`ebb --version`", bare)),
        *idle,
    ]


def cold(machine: Machine) -> list[Figure]:
    names = [f"app-{run}" for run in range(RUNS)]

    def timed(name: str) -> float:
        time.sleep(0.5)
        return milliseconds(lambda: machine.get(name))

    with machine.up():
        for name in names:
            machine.deploy(name)
        machine.until_no_pods()
        first, second = zip(*((timed(name), timed(name)) for name in names), strict=True)
    return [Figure("first answer at zero", "ms", first, Reference("the next answer", second))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ebb", help="the binary")
    ebb = parser.parse_args().ebb
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as data_dir:
        for scenario in (first_start, restart, cold):
            for figure in scenario(Machine(ebb, data_dir, port)):
                print(figure.row(scenario.__name__.replace("_", " ")), flush=True)
    print()


if __name__ == "__main__":
    main()

"""Measure `ebb up` with the component of examples/hello.yaml, and print the figures as a Markdown table."""

import argparse
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from figures import HEADER, Figure, Reference
from kubernetes import Object
from timing import until

RUNS = 9
IDLE_SECONDS = 3
REVISIONS = 2000
SAMPLE_SECONDS = 20


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def service(name: str, annotations: dict[str, str]) -> Object:
    pod = {"runtimeClassName": "wasm", "containers": [{"image": "bundled://hello"}]}
    spec = {"template": {"metadata": {"annotations": annotations}, "spec": pod}}
    return {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


@dataclass(frozen=True)
class Server:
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
        self.apply([service(name, {"autoscaling.knative.dev/window": "6s"})])

    def apply(self, manifests: list[Object], *flags: str) -> None:
        self.command("apply", "-f", "-", *flags, given="\n---\n".join(map(json.dumps, manifests)))

    def services(self) -> list[Object]:
        return list(json.loads(self.command("status", "--output", "json"))["services"])

    def until_no_pods(self) -> None:
        def is_asleep() -> bool:
            return not any(revision["pods"] for service in self.services() for revision in service["revisions"])

        until("the pods are gone", is_asleep, every=1)
        time.sleep(IDLE_SECONDS)


def memory(pid: int, when: str) -> list[Figure]:
    """The first is what a kubelet calls resident. The second adds the pages of files, which the kernel can drop."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    names = {"RssAnon": f"resident, {when}", "VmRSS": "the same with the mapped binary"}
    return [Figure(name, "MiB", [int(fields[field].split()[0]) / 1024]) for field, name in names.items()]


def first_start(server: Server) -> list[Figure]:
    with server.up() as pid:
        server.deploy("app-0")
        server.until_no_pods()
        return memory(pid, "idle, after compiling")


def restart(server: Server) -> list[Figure]:
    times, bare, idle = [], [], []

    def answer() -> None:
        until("the Service answers", lambda: server.status("app-0") == 200, every=0.002)

    for _ in range(RUNS):
        start = time.perf_counter()
        with server.up() as pid:
            answer()
            times.append((time.perf_counter() - start) * 1000)
            time.sleep(IDLE_SECONDS)
            idle = memory(pid, "idle")
        bare.append(milliseconds(lambda: subprocess.check_output([server.ebb, "--version"])))
    return [
        Figure("first answer after kill -9 and a start", "ms", times, Reference("`ebb --version`", bare)),
        *idle,
    ]


def cold(server: Server) -> list[Figure]:
    names = [f"app-{run}" for run in range(RUNS)]

    def timed(name: str) -> float:
        time.sleep(0.5)
        return milliseconds(lambda: server.get(name))

    with server.up() as pid:
        for name in names:
            server.deploy(name)
        server.until_no_pods()
        first, second = zip(*((timed(name), timed(name)) for name in names), strict=True)
        server.until_no_pods()
        idle = memory(pid, f"idle, after {RUNS} Services have woken")
    return [Figure("first answer at zero", "ms", first, Reference("the next answer", second)), *idle]


def share_of_a_core(pid: int) -> float:
    """In tenths of a percent."""

    def used() -> float:
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    time.sleep(IDLE_SECONDS)
    before = used()
    time.sleep(SAMPLE_SECONDS)
    return (used() - before) / SAMPLE_SECONDS * 1000


def fleet(server: Server, policy: Path) -> list[Figure]:
    """Revisions with no pods: first under kpa, which sleeps, and then under a Plugin that is called at every tick."""

    def choose(name: str) -> None:
        data = {"allow-zero-initial-scale": "true", "initial-scale": "0", "pod-autoscaler-class": name}
        metadata = {"namespace": "knative-serving", "name": "config-autoscaler"}
        server.apply([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}])

    def until_all(name: str) -> None:
        def count() -> int:
            return sum(bool(one["ready"]) and one["revisions"][0]["policy"] == name for one in server.services())

        until(f"all are under {name}", lambda: count() >= REVISIONS, every=5, limit=900)

    with server.up() as pid:
        until("ebb listens", lambda: server.status("none"))
        spec = {"source": {"file": str(policy.resolve())}, "configuration": {"pods": "0"}}
        server.apply([{"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "own"}, "spec": spec}])
        choose("kpa")
        server.apply([service(f"fleet-{number}", {}) for number in range(REVISIONS)], "--no-wait")
        until_all("kpa")
        asleep = share_of_a_core(pid)
        choose("own")
        until_all("own")
        shares = {"asleep": asleep, "each called every 2 s": share_of_a_core(pid)}
    return [Figure(f"{REVISIONS:,} revisions, {how}", "‰ of a core", [share]) for how, share in shares.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ebb", help="the binary")
    parser.add_argument("policy", type=Path, help="the component of tests/plugins/faulty")
    arguments = parser.parse_args()
    ebb = arguments.ebb
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as data_dir:
        for scenario in (first_start, restart, cold):
            for figure in scenario(Server(ebb, data_dir, port)):
                print(figure.row(scenario.__name__.replace("_", " ")), flush=True)
    with tempfile.TemporaryDirectory() as data_dir:
        print("\n".join(figure.row("fleet") for figure in fleet(Server(ebb, data_dir, port), arguments.policy)))
    print()


if __name__ == "__main__":
    main()

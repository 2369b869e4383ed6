"""Measure `ebb up` with the component of examples/hello.yaml, and print the figures as a Markdown table."""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from components import SHORT_WINDOW, greeting, numbered, service, time_answer
from ebb_up import IDLE_SECONDS, Server, fresh_server
from figures import HEADER, Figure, Reference
from processes import status_kib
from timing import until

RUNS = 9
REVISIONS = 2000
SAMPLE_SECONDS = 20
# Freed memory goes back to the system within this time.
RELEASE_SECONDS = 12


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def memory(pid: int, when: str) -> list[Figure]:
    """The first is what a kubelet calls resident. The second adds the pages of files, which the kernel can drop."""
    names = {"RssAnon": f"resident, {when}", "VmRSS": "the same with the mapped binary"}
    return [Figure(name, "MiB", [status_kib(pid)[field] / 1024]) for field, name in names.items()]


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


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def share_of_a_core(pid: int) -> float:
    """In tenths of a percent."""
    time.sleep(IDLE_SECONDS)
    before = processor_seconds(pid)
    time.sleep(SAMPLE_SECONDS)
    return (processor_seconds(pid) - before) / SAMPLE_SECONDS * 1000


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
        server.until_listening()
        spec = {"source": {"file": str(policy.resolve())}, "configuration": {"pods": "0"}}
        server.apply([{"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "own"}, "spec": spec}])
        choose("kpa")
        server.apply([service(f"fleet-{number}", "bundled://hello", {}) for number in range(REVISIONS)], "--no-wait")
        until_all("kpa")
        asleep = share_of_a_core(pid)
        choose("own")
        until_all("own")
        shares = {"asleep": asleep, "each called every 2 s": share_of_a_core(pid)}
    return [Figure(f"{REVISIONS:,} revisions, {how}", "‰ of a core", [share]) for how, share in shares.items()]


def wasm(server: Server, count: int) -> Iterator[Figure]:
    """Many Services with distinct components, added in ten batches."""
    size, elapsed, processor = max(count // 10, 1), [], []
    with tempfile.TemporaryDirectory() as folder, server.up() as pid:
        server.deploy("first")
        server.get("first")
        server.until_no_pods()
        before = status_kib(pid)
        yield from memory(pid, "idle, with one Service")
        services = [service(f"wasm-{n}", str(numbered(n, Path(folder))), SHORT_WINDOW) for n in range(count)]
        for start in range(0, count, size):
            batch, used = services[start : start + size], processor_seconds(pid)
            elapsed.append(milliseconds(partial(server.apply, batch)) / len(batch))
            processor.append((processor_seconds(pid) - used) * 1000 / len(batch))
        for name, tries in {"time until Ready": elapsed, "processor time": processor}.items():
            yield Figure(f"{name}, for each of the last {size}", "ms", tries[-1:], Reference("the first", tries[:1]))
        for number in range(count):
            time_answer(server.site(f"wasm-{number}"), greeting(number))
        server.until_no_pods()
        server.process(pid).until_unloaded()
        time.sleep(RELEASE_SECONDS)
        yield from memory(pid, f"idle, after {count:,} Services have answered")
        yield Figure("resident, for each", "KiB", [(status_kib(pid)["RssAnon"] - before["RssAnon"]) / count])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ebb", help="the binary")
    parser.add_argument("policy", type=Path, help="the component of tests/plugins/faulty")
    parser.add_argument("--components", type=int, default=1000, metavar="N", help="Services in `wasm` (default: 1000)")
    parser.add_argument("groups", nargs="*", metavar="SCENARIO", help="start, fleet or wasm (default: all)")
    arguments = parser.parse_intermixed_args()
    # The scenarios of a group share a data directory.
    groups: dict[str, dict[str, Callable[[Server], Iterable[Figure]]]] = {
        "start": {"first start": first_start, "restart": restart, "cold": cold},
        "fleet": {"fleet": partial(fleet, policy=arguments.policy)},
        "wasm": {"wasm": partial(wasm, count=arguments.components)},
    }
    if unknown := [name for name in arguments.groups if name not in groups]:
        parser.error(f"no scenario is called {', '.join(unknown)}; choose from {', '.join(groups)}")
    if arguments.components < 1:
        parser.error("--components must be at least 1")
    print(HEADER, flush=True)
    for group in arguments.groups or groups:
        with fresh_server(arguments.ebb) as server:
            for name, scenario in groups[group].items():
                for figure in scenario(server):
                    print(figure.row(name), flush=True)
    print()


if __name__ == "__main__":
    main()

"""The scenarios for a component that is awake. They work only on ebb."""

import os
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import images
import runners
from bench import Bench
from components import ONE_INSTANCE, built, post, push, service, time_answer
from figures import Figure, Reference
from kubernetes import Object
from processes import processor_us
from runners import only_runner
from traffic import Load, Site

WASMTIME = ["/wasmtime", "serve", "-S", "cli", "-C", "cache=n", "/silent.wasm"]
# Many short rounds, since the speed of a shared machine drifts.
LOAD_SECONDS = 2
SIBLING_ROUNDS = 3
SETTLE_SECONDS = 0.5


def deploy_silent(bench: Bench) -> Site:
    site = bench.deploy_manifest(service("silent", push(built("silent")), ONE_INSTANCE))
    time_answer(site, "ok")
    return site


def deploy_wasmtime(bench: Bench, program: Path, runner: Object) -> tuple[Site, Site]:
    """Behind the proxy, and directly. Its pod has the same share of the processors as the runner's."""
    files = images.with_libraries(program, "wasmtime") | {"silent.wasm": built("silent")}
    requests = {"cpu": runner["spec"]["containers"][0]["resources"]["requests"]["cpu"]}
    container = {"image": images.push("wasmtime", files, WASMTIME).image, "resources": {"requests": requests}}
    manifest = bench.service("wasmtime", {"min-scale": "1", "max-scale": "1"})
    # As a container's first process it ignores SIGTERM, so its pod stays for the whole timeout.
    manifest["spec"]["template"]["spec"] |= {"containers": [container], "timeoutSeconds": 3}
    site = bench.deploy_manifest(manifest)
    time_answer(site, "ok")
    pod = bench.api.items(f"{bench.pods}?labelSelector=serving.knative.dev/service=wasmtime")[0]
    return site, Site(bench.address_of(pod["metadata"]["name"]), site.host)


def wasm_warm(bench: Bench) -> Iterator[Figure]:
    """Throughput of a component in the runner, beside that of `wasmtime serve`, whose path is in WASMTIME."""
    sites = {"ebb": deploy_silent(bench)}
    if program := os.environ.get("WASMTIME"):
        sites["proxied"], sites["direct"] = deploy_wasmtime(bench, Path(program), only_runner(bench).pod)
    rates, costs, latencies = defaultdict(list), defaultdict(list), defaultdict(list)
    for _ in range(bench.runs):
        for name, site in sites.items():
            command = "/ebb runner" if name == "ebb" else "/wasmtime serve"
            before = processor_us(command)
            rate = site.load(32, LOAD_SECONDS).per_second
            rates[name].append(rate)
            costs[name].append((processor_us(command) - before) / (rate * LOAD_SECONDS))
            latencies[name].append(site.load(1, seconds=1).median_us)
    best = [max(rates["ebb"])]
    if not program:
        yield Figure(
            "best throughput, 32 connections; `wasmtime serve` is left out, as WASMTIME is unset", "req/s", best
        )
        return
    proxied, direct = "`wasmtime serve` behind the proxy", "`wasmtime serve` called directly"
    yield Figure(
        "best throughput, 32 connections (target 1)", "req/s", best, Reference(proxied, [max(rates["proxied"])])
    )
    yield Figure("the same", "req/s", best, Reference(direct, [max(rates["direct"])]))
    yield Figure("throughput in all rounds", "req/s", rates["ebb"], Reference(proxied, rates["proxied"]))
    yield Figure("the runner's processor time for a request", "µs", costs["ebb"], Reference(proxied, costs["proxied"]))
    yield Figure("median latency, 1 connection", "µs", latencies["ebb"], Reference(proxied, latencies["proxied"]))


@dataclass(frozen=True)
class Behaviour:
    """Of a sibling that runs the component of tests/guest."""

    path: str
    connections: int
    status: int | None
    """None if it never answers."""


BEHAVIOURS = {
    "only answers requests": Behaviour("/none", 8, 200),
    "spins in 64 requests": Behaviour("/spin", 64, None),
    "leaks": Behaviour("/leak", 8, 500),
    "traps": Behaviour("/crash", 8, 500),
}


@contextmanager
def flood(site: Site, behaviour: Behaviour) -> Iterator[None]:
    if behaviour.status and (response := post(site, behaviour.path)).status != behaviour.status:
        raise RuntimeError(f"{behaviour.path} answered {response}")
    command = ["wrk", "-t1", f"-c{behaviour.connections}", "-d60s", "--timeout=60s", "-H", f"Host: {site.host}"]
    with subprocess.Popen([*command, f"http://{site.address}{behaviour.path}"], stdout=subprocess.PIPE) as wrk:
        try:
            time.sleep(SETTLE_SECONDS)
            yield
        finally:
            wrk.send_signal(signal.SIGINT)
            report = wrk.communicate()[0].decode()
    if behaviour.status is None and " 0 requests in" not in report:
        raise RuntimeError(f"the requests that should spin were answered: {report}")
    time.sleep(SETTLE_SECONDS)


def wasm_siblings(bench: Bench) -> Iterator[Figure]:
    """A Service's latency and throughput alone, and beside another in its runner that spins, leaks or traps."""
    quiet, sibling = deploy_silent(bench), bench.deploy_manifest(service("sibling", push(built("guest")), {}))
    single: dict[str, list[Load]] = defaultdict(list)
    rates: dict[str, list[float]] = defaultdict(list)

    def measure(name: str) -> None:
        single[name].append(quiet.load(1, seconds=1))
        rates[name].append(quiet.load(32, LOAD_SECONDS).per_second)

    with runners.at_most_one(bench):
        for _ in range(min(bench.runs, SIBLING_ROUNDS)):
            measure("alone")
            for name, behaviour in BEHAVIOURS.items():
                with flood(sibling, behaviour):
                    measure(name)
    medians = {name: [load.median_us for load in loads] for name, loads in single.items()}
    tails = {name: [load.p99_us for load in loads] for name, loads in single.items()}
    for name in BEHAVIOURS:
        for what, unit, tries in [
            (f"beside one that {name}: median latency, 1 connection", "µs", medians),
            ("99th percentile", "µs", tails),
            ("throughput, 32 connections", "req/s", rates),
        ]:
            yield Figure(what, unit, tries[name], Reference("alone", tries["alone"]))

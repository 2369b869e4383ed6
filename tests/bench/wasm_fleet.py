"""The scenario with many Wasm Services in one runner. It works only on ebb."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import runners
from bench import Bench
from components import GREETING, SHORT_WINDOW, built, greeting, numbered, push, service, time_answer
from figures import Figure, Reference
from fleet import until_all_ready
from processes import private_kib, processor_us, status_kib
from runners import Runner, only_runner
from timing import now_ms
from traffic import Site

# The runner and the proxy give freed memory back within this time.
SETTLE_SECONDS = 12
IDLE_SECONDS = 5
RUNNER_MEMORY = ("resident memory", "private memory", "the cgroup's working set")


def idle_kib(bench: Bench, runner: Runner) -> dict[str, float]:
    runner.process.until_unloaded()
    time.sleep(SETTLE_SECONDS)
    return {
        "resident memory": status_kib(runner.process.pid)["VmRSS"],
        "private memory": status_kib(runner.process.pid)["RssAnon"],
        "the cgroup's working set": int(bench.memory_samples([bench.namespace])[runner.name]["workingSetBytes"]) / 1024,
        "controller": private_kib("/ebb controller"),
        "proxy": private_kib("/ebb proxy"),
    }


def wasm_fleet(bench: Bench) -> Iterator[Figure]:
    """Many Services with distinct components: the time until Ready, the idle memory, and a runner's replacement."""
    with runners.at_most_one(bench):
        yield from measure(bench)


def measure(bench: Bench) -> Iterator[Figure]:
    count = bench.components
    numbers, names = range(count), [f"wasm-{number}" for number in range(count)]
    first = bench.deploy_manifest(service("first", push(built("rust")), SHORT_WINDOW))
    time_answer(first, GREETING)
    runner = only_runner(bench)
    with TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:
        pushes = pool.map(lambda number: push(numbered(number, Path(folder))), numbers)
        before, images = idle_kib(bench, runner), list(pushes)

    def create(number: int) -> None:
        bench.api.call("POST", bench.services, service(names[number], images[number], SHORT_WINDOW))

    def ask(number: int) -> float:
        return time_answer(Site(first.address, first.host.replace("first", names[number], 1)), greeting(number))

    start = now_ms()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, numbers))
    until_all_ready(bench, names[-1])
    yield Figure(f"{count:,} Services Ready", "s", [(now_ms() - start) / 1000])
    runner.process.until_unloaded()
    yield Figure("the first answer of each, one after another", "ms", [ask(number) for number in numbers])

    after = idle_kib(bench, runner)
    if only_runner(bench).process != runner.process:
        raise RuntimeError("the runner has restarted")
    for name in RUNNER_MEMORY:
        yield Figure(f"{name} in the runner, for each (target 100 KiB)", "KiB", [(after[name] - before[name]) / count])
        yield Figure("the same in all", "MiB", [after[name] / 1024], Reference("one Service", [before[name] / 1024]))
    for role in ("controller", "proxy"):
        yield Figure(f"private memory in the {role}, for each", "KiB", [(after[role] - before[role]) / count])
    used = {role: processor_us(f"/ebb {role}") for role in ("runner", "controller", "proxy")}
    time.sleep(IDLE_SECONDS)
    for role, earlier in used.items():
        rate = (processor_us(f"/ebb {role}") - earlier) / IDLE_SECONDS
        yield Figure(f"processor time of the idle {role}", "µs/s", [rate])

    start = now_ms()
    runners.restart(bench)
    runners.until_replaced(bench, [runner.pod])
    yield Figure("a replacement runner has compiled them all, and is ready", "s", [(now_ms() - start) / 1000])
    only_runner(bench)
    yield Figure("its first answer for each", "ms", [ask(number) for number in numbers])

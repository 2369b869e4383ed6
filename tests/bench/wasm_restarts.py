"""The scenario that replaces a runner under load. It works only on ebb."""

import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import runners
from bench import Bench
from components import built, push, service, time_answer
from figures import Figure, Reference
from runners import Runner, only_runner
from timing import until
from traffic import RequestError, Site

CLIENTS = 8
REQUEST_MS = 50
MARGIN_SECONDS = 1


def roll_out(bench: Bench, runner: Runner) -> None:
    runners.restart(bench)
    runners.until_replaced(bench, [runner.pod])


def evict(bench: Bench, runner: Runner) -> None:
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": runner.name}}
    bench.api.call("POST", f"{bench.pods}/{runner.name}/eviction", eviction)
    runners.until_replaced(bench, [runner.pod])


def kill(bench: Bench, runner: Runner) -> None:
    os.kill(runner.process.pid, signal.SIGKILL)
    until("the runner has restarted", lambda: only_runner(bench).process != runner.process, every=0.25)


DISRUPTIONS: dict[str, Callable[[Bench, Runner], None]] = {
    "a rollout (target 0)": roll_out,
    "an eviction (target 0)": evict,
    f"a kill -9, which ends the {CLIENTS} under way": kill,
}


def send_until(done: Event, site: Site) -> list[float | str]:
    """Each request's milliseconds, or its error."""
    outcomes: list[float | str] = []
    while not done.is_set():
        try:
            outcomes.append(time_answer(site, "done", f"/sleep/{REQUEST_MS}"))
        except RequestError as error:
            outcomes.append(str(error))
    return outcomes


def wasm_restarts(bench: Bench) -> Iterator[Figure]:
    """Requests that are lost under steady load while the runner is rolled out, evicted and killed."""
    site = bench.deploy_manifest(service("steady", push(built("guest")), {}))
    for name, disrupt in DISRUPTIONS.items():
        runner, done = only_runner(bench), Event()
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(send_until, done, site) for _ in range(CLIENTS)]
            try:
                time.sleep(MARGIN_SECONDS)
                disrupt(bench, runner)
                # The old pod is then gone.
                only_runner(bench)
                time.sleep(MARGIN_SECONDS)
            finally:
                done.set()
        outcomes = [outcome for client in clients for outcome in client.result()]
        errors = Counter(outcome for outcome in outcomes if isinstance(outcome, str))
        for error, count in errors.items():
            print(f"{count} times: {error}", file=sys.stderr)
        slowest = max(outcome for outcome in outcomes if isinstance(outcome, float))
        yield Figure(f"lost of {len(outcomes):,} in {name}", "requests", [errors.total()])
        yield Figure("the slowest answer", "ms", [slowest], Reference("the handler's own time", [REQUEST_MS]))

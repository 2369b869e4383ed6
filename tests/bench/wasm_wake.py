"""The scenario that times wakes of components from disk. It works only on ebb."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench import Bench
from components import GREETING, SHORT_WINDOW, built, greeting, numbered, post, push, service, time_answer
from ebb_up import Server, fresh_server
from figures import Figure, Reference
from runners import Process, cached_share, drop_from_cache, only_runner
from timing import now_ms
from traffic import RequestError, Site

LANGUAGES = ("Rust", "JavaScript", "Python")
# For the work that follows a wake, such as the writes to the Revision's status.
SETTLE_SECONDS = 0.3
# Each waits about 15 s until everything sleeps.
MAX_ROUNDS = 5
REVISIONS_PODS = "serving.knative.dev/revision"


@dataclass
class Sleeper:
    """A Wasm Service, and what has been measured of it."""

    site: Site
    process: Process
    answer: str = GREETING
    drops_cache: bool = False
    code: set[Path] = field(default_factory=set)
    wakes: list[float] = field(default_factory=list)
    next_answers: list[float] = field(default_factory=list)
    cached_percent: list[float] = field(default_factory=list)

    def find_code(self) -> None:
        before = self.process.mapped_code()
        time_answer(self.site, self.answer)
        self.code = self.process.mapped_code() - before
        if not self.code:
            raise RuntimeError(f"{self.site.host} answered, and no code was mapped for it")

    def time_wake(self) -> None:
        if self.drops_cache:
            for file in self.code:
                drop_from_cache(file)
        self.cached_percent.append(100 * min(map(cached_share, self.code)))
        time.sleep(SETTLE_SECONDS)
        if self.code & self.process.mapped_code():
            raise RuntimeError(f"this is no wake from disk: the code of {self.site.host} is mapped")
        self.wakes.append(time_answer(self.site, self.answer))
        time.sleep(SETTLE_SECONDS / 3)
        self.next_answers.append(time_answer(self.site, self.answer))

    def describe(self, language: str) -> str:
        return f"{language}: wake from disk, with {median(self.cached_percent):.0f}% of the file in the page cache"


def deploy_on_cluster(bench: Bench) -> tuple[dict[str, Sleeper], Sleeper]:
    """A Service in each language, and one in Rust whose file leaves the page cache before each wake."""
    with TemporaryDirectory() as folder:
        images = {language.lower(): push(built(language.lower())) for language in LANGUAGES}
        images["uncached"] = push(numbered(0, Path(folder)))
    for name, image in images.items():
        bench.api.call("POST", bench.services, service(name, image, SHORT_WINDOW))
    sites = {name: bench.until_ready(name) for name in images}
    process = only_runner(bench).process
    uncached = Sleeper(sites["uncached"], process, greeting(0), drops_cache=True)
    return {language: Sleeper(sites[language.lower()], process) for language in LANGUAGES}, uncached


def deploy_locally(server: Server, pid: int) -> dict[str, Sleeper]:
    server.until_listening()
    server.apply([service(name, str(built(name)), SHORT_WINDOW) for name in map(str.lower, LANGUAGES)])
    return {language: Sleeper(server.site(language.lower()), server.process(pid)) for language in LANGUAGES}


def time_cold_start(site: Site) -> float:
    sent_ms, response = now_ms(), post(site)
    if response.status != 200 or int(response.body.split()[2]) < sent_ms:
        raise RequestError(f"this is no cold start: {response}")
    return response.elapsed_ms


def wasm_wake(bench: Bench) -> Iterator[Figure]:
    """Wakes of components whose code has left memory, beside a container's cold start and beside `ebb up`."""
    shared, uncached = deploy_on_cluster(bench)
    container = bench.deploy("container", {"window": "6s"})
    own_pod = bench.deploy_manifest(service("pod", push(built("rust")), SHORT_WINDOW | {"ebb.dev/isolation": "pod"}))
    rounds, cold_starts, pod_wakes = min(bench.runs, MAX_ROUNDS), [], []
    with fresh_server(os.environ["EBB_BINARY"]) as server, server.up() as pid:
        local = deploy_locally(server, pid)
        pairs = [[shared[language], local[language]] for language in LANGUAGES]

        def until_idle() -> None:
            bench.until_no_pods(REVISIONS_PODS)
            for sleeper in pairs[0]:
                sleeper.process.until_unloaded()

        until_idle()
        for sleeper in (uncached, *shared.values(), *local.values()):
            sleeper.find_code()
        for run in range(rounds):
            until_idle()
            uncached.time_wake()
            for pair in pairs:
                # Each goes first in every other round.
                for sleeper in pair[:: 1 if run % 2 else -1]:
                    sleeper.time_wake()
            # The tries would otherwise lock to the kubelet's one-second cycle.
            time.sleep(SETTLE_SECONDS + run / rounds)
            cold_starts.append(time_cold_start(container))
            time.sleep(SETTLE_SECONDS + run / rounds)
            pod_wakes.append(time_answer(own_pod, GREETING))

    cold = Reference("a container's cold start", cold_starts)
    for sleeper in (shared["Rust"], uncached):
        yield Figure(f"{sleeper.describe('Rust')} (target 0.02)", "ms", sleeper.wakes, cold)
    yield Figure("Rust: cold start with isolation `pod`", "ms", pod_wakes, cold)
    for language in LANGUAGES:
        here, there = shared[language], local[language]
        reference = Reference(f"`ebb up`, with {median(there.cached_percent):.0f}%", there.wakes)
        yield Figure(here.describe(language), "ms", here.wakes, reference)
        added = [one - other for one, other in zip(here.wakes, there.wakes, strict=True)]
        yield Figure(f"{language}: that wake less the one under `ebb up` (target 10 ms)", "ms", added)
        yield Figure(f"{language}: the next answer", "ms", here.next_answers, Reference("`ebb up`", there.next_answers))

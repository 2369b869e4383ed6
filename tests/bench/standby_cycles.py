"""The scenario that sends requests to apps as they fall asleep. It works only on ebb."""

import contextlib
import os
import random
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from bench import Bench
from figures import Figure
from images import programs
from kubernetes import is_ready
from sleeping import MODES, Launcher, Reply, ask, deploy, restricted
from timing import until
from traffic import RequestError, Site

SERVICES = 40
SLEEPS = 3000
LIMIT_SECONDS = 300
# The scaling loop asks the policy again two seconds after a wake.
FIRST_GAP_SECONDS = 2.05
STEP_SECONDS = 0.02
JITTER_SECONDS = 0.02
PLUGINS = "/apis/ebb.dev/v1alpha1/plugins"
ZERO = {"autoscaling.knative.dev/class": "faulty.autoscaling.ebb.dev", "autoscaling.ebb.dev/pods": "0"}


@contextlib.contextmanager
def zero_policy(bench: Bench) -> Iterator[None]:
    """Install the tests' policy, which can ask for no pods at any load."""
    image = f"{os.environ['CLUSTER_REGISTRY']}/faulty:latest"
    component = programs().parent / "wasm32-wasip2/plugin/ebb_faulty.wasm"
    pushed = subprocess.check_output([programs() / "ebb", "plugin", "push", component, image], text=True)
    spec = {"source": {"image": image}, "digest": re.findall(r"digest: (\S+)", pushed)[0]}
    plugin = {"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "faulty"}, "spec": spec}
    bench.api.call("POST", PLUGINS, plugin)
    try:
        until("the policy is loaded", lambda: is_ready(bench.api.get(f"{PLUGINS}/faulty")), every=0.25)
        yield
    finally:
        bench.api.call("DELETE", f"{PLUGINS}/faulty")


@dataclass
class Client:
    """The requests to one Service."""

    site: Site
    launcher: Launcher
    last: Reply
    rng: random.Random
    answers_ms: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    sleeps: int = 0
    close_calls: int = 0
    """Sleeps of an app that was still awake as the request was sent."""

    def send(self) -> bool:
        """Whether the app has slept since its last answer: by its count of SIGCONT, or by its new start."""
        was_awake = not self.launcher.is_app_asleep()
        try:
            before, self.last = self.last, ask(self.site)
        except RequestError as error:
            self.failures.append(str(error))
            return False
        if self.last.pod != before.pod:
            raise RuntimeError(f"{before.pod} was replaced by {self.last.pod}")
        has_slept = (self.last.listening_ms, self.last.resumes) != (before.listening_ms, before.resumes)
        self.answers_ms.append(self.last.elapsed_ms)
        self.sleeps += has_slept
        self.close_calls += has_slept and was_awake
        return has_slept

    def run(self, deadline: float) -> None:
        """The gap shrinks after a sleep and grows otherwise, so it settles at the moment of falling asleep."""
        gap, has_slept = FIRST_GAP_SECONDS, False
        time.sleep(self.rng.uniform(0, gap))
        while self.sleeps < SLEEPS / SERVICES and time.monotonic() < deadline:
            if has_slept:
                time.sleep(gap + self.rng.uniform(-JITTER_SECONDS, JITTER_SECONDS))
                has_slept = self.send()
                gap += -STEP_SECONDS if has_slept else STEP_SECONDS
            else:
                until(f"{self.last.pod} sleeps", self.launcher.is_app_asleep, limit=90)
                has_slept = self.send()


def connect(bench: Bench, number: int) -> Client:
    mode = MODES[number % len(MODES)]
    site = deploy(bench, f"{mode}-{number}", bench.image, ZERO | {"ebb.dev/standby": mode})
    reply = ask(site)
    return Client(site, Launcher.find(bench, reply.pod, mode), reply, random.Random(number))


def standby_cycles(outer: Bench) -> list[Figure]:
    """3,000 sleeps of 40 Services, with requests at seeded times around each. It fails if one is lost."""
    with zero_policy(outer), restricted(outer) as bench:
        with ThreadPoolExecutor(4) as pool:
            clients = list(pool.map(lambda number: connect(bench, number), range(SERVICES)))
        deadline = time.monotonic() + LIMIT_SECONDS
        with ThreadPoolExecutor(SERVICES) as pool:
            list(pool.map(lambda client: client.run(deadline), clients))
        if failures := [failure for client in clients for failure in client.failures]:
            raise RequestError(f"{len(failures)} requests were lost: {failures[:10]}")

    figures = []
    for mode in MODES:
        own = [client for client in clients if client.launcher.mode == mode]
        answers = [elapsed for client in own for elapsed in client.answers_ms]
        close_calls = sum(client.close_calls for client in own)
        figures += [
            Figure(f"{mode}: slept and woke", "times", [sum(client.sleeps for client in own)]),
            Figure(f"{mode}: of which fell asleep with a request on its way", "times", [close_calls]),
            Figure(f"{mode}: lost, of {len(answers):,}", "requests", [sum(len(client.failures) for client in own)]),
            Figure(f"{mode}: answers, from the quickest to the slowest", "ms", answers),
        ]
    return figures

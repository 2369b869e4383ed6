"""The scenario that times wakes from standby. It works only on ebb."""

import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from bench import Bench
from figures import Figure, Reference
from images import App, push_apps
from kubernetes import Object
from processes import pod_processor_us
from sleeping import CONTAINER, MODES, Launcher, Reply, app_status, ask, deploy, post, restricted
from timing import now_ms, until
from traffic import Site

# A round takes less, so no app falls asleep and no pod goes while a request is timed.
WINDOW = {"autoscaling.knative.dev/window": "18s"}
VARIANTS = {
    "paused": {"ebb.dev/standby": "paused"},
    "stopped": {"ebb.dev/standby": "stopped"},
    "plain": {},
    # Its pods can stand by, but never do.
    "capable": {"ebb.dev/standby": "paused", "ebb.dev/standby-for": "0s"},
}
# For the work that follows a wake, such as the pod's resize.
SETTLE_SECONDS = 0.6
USAGE_SECONDS = 10
UNITS = {"": 1, "m": 1e-3, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


@dataclass
class Subject:
    """One app: its Services, and what has been measured of them."""

    app: App
    sites: dict[str, Site]
    stopwatch: Site
    last_replies: dict[str, Reply]
    launchers: dict[str, Launcher]
    times: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def time_wake(self, mode: str) -> None:
        time.sleep(SETTLE_SECONDS)
        if not self.launchers[mode].is_app_asleep():
            raise RuntimeError(f"the {self.app.name} app is not {mode}")
        before, sent_ms, reply = self.last_replies[mode], now_ms(), ask(self.sites[mode])
        is_new = reply.listening_ms >= int(sent_ms)
        if reply.pod != before.pod or is_new != (mode == "stopped"):
            raise RuntimeError(f"this is no wake from {mode}: {before}, and then {reply}")
        self.times[mode].append(reply.elapsed_ms)

    def time_own_start(self) -> None:
        time.sleep(SETTLE_SECONDS)
        self.times["own"].append(int(post(self.stopwatch)[0]) / 1000)

    def time_cold_start(self, variant: str) -> None:
        sent_ms, reply = now_ms(), ask(self.sites[variant])
        if reply.listening_ms < sent_ms:
            raise RuntimeError(f"this is no cold start: {reply}")
        self.times[variant].append(reply.elapsed_ms)

    def figures(self) -> list[Figure]:
        name, times = self.app.name, self.times
        cold = Reference("a cold start", times["plain"])
        added = [wake - own for wake, own in zip(times["stopped"], times["own"], strict=True)]
        return [
            Figure(f"{name}: wake from paused (target 0.02)", "ms", times["paused"], cold),
            Figure(f"{name}: wake from stopped", "ms", times["stopped"], Reference("its own start", times["own"])),
            Figure(f"{name}: that wake less its own start (target 15 ms)", "ms", added),
            Figure(f"{name}: cold start of a pod that can stand by", "ms", times["capable"], cold),
        ]


def prepare(bench: Bench, app: App) -> Subject:
    name = app.name.lower()
    container = {"name": "stopwatch", "image": app.image, "command": ["/sleeper", *app.command], **CONTAINER}
    bench.api.call("POST", bench.pods, {"metadata": {"name": name}, "spec": {"containers": [container]}})
    stopwatch = Site(bench.address_of(name).replace(":8080", ":8090"), name)
    sites = {key: deploy(bench, f"{name}-{key}", app.image, WINDOW | added) for key, added in VARIANTS.items()}
    # Each app has now started once, so that no try reads it from the disk.
    replies = {mode: ask(sites[mode]) for mode in MODES}
    post(stopwatch)
    launchers = {mode: Launcher.find(bench, replies[mode].pod, mode) for mode in MODES}
    return Subject(app, sites, stopwatch, replies, launchers)


def amount(quantity: str) -> float:
    number, unit = re.findall(r"([\d.]+)(\w*)", quantity)[0]
    return float(number) * UNITS[unit]


def reserved(statuses: list[Object], resource: str) -> float:
    """What the kubelet has given these containers, which follows a pod's spec only once a resize is done."""
    return sum(amount(status.get("resources", {}).get("requests", {}).get(resource, "0")) for status in statuses)


def until_idle(bench: Bench, subjects: list[Subject]) -> None:
    """Wait until the only Services' pods are those in standby, asleep and with their reservations given back."""
    kept = {reply.pod for subject in subjects for reply in subject.last_replies.values()}
    requested = reserved([CONTAINER], "cpu")

    def is_idle() -> bool:
        pods = bench.api.items(f"{bench.pods}?labelSelector=serving.knative.dev/service")
        return (
            {pod["metadata"]["name"] for pod in pods} == kept
            and all(reserved([app_status(pod)], "cpu") < requested for pod in pods)
            and all(launcher.is_app_asleep() for subject in subjects for launcher in subject.launchers.values())
        )

    until("every app sleeps or is gone", is_idle, every=0.5)


def usage(bench: Bench, subjects: list[Subject]) -> list[Figure]:
    """Of whole pods, with their helpers, beside an idle pod of a Service with min-scale 1."""
    names = {}
    for subject in subjects:
        app = subject.app
        site = deploy(bench, f"{app.name.lower()}-awake", app.image, {"autoscaling.knative.dev/min-scale": "1"})
        names[app.name] = {"awake": ask(site).pod} | {mode: subject.last_replies[mode].pod for mode in MODES}
    memory = bench.memory_samples([bench.namespace])
    pods = {pod["metadata"]["name"]: pod for pod in bench.api.items(bench.pods)}
    before = {name: pod_processor_us(pod["metadata"]["uid"]) for name, pod in pods.items()}
    time.sleep(USAGE_SECONDS)
    used = {name: pod_processor_us(pod["metadata"]["uid"]) - before[name] for name, pod in pods.items()}

    def measure(name: str) -> dict[tuple[str, str], float]:
        statuses = pods[name]["status"]["containerStatuses"]
        return {
            ("uses of a processor", "µs/s"): used[name] / USAGE_SECONDS,
            ("uses in memory", "MiB"): int(memory[name]["workingSetBytes"]) / 2**20,
            ("reserves of a processor", "millicores"): reserved(statuses, "cpu") * 1000,
            ("reserves in memory", "MiB"): reserved(statuses, "memory") / 2**20,
        }

    figures = []
    for app_name, pod_of in names.items():
        awake = measure(pod_of["awake"])
        for mode in MODES:
            for (what, unit), value in measure(pod_of[mode]).items():
                reference = Reference("an idle pod", [awake[what, unit]]) if awake[what, unit] else None
                # Every app asks for the same.
                if what.startswith("uses") or app_name == subjects[0].app.name:
                    figures.append(Figure(f"{app_name}: a {mode} pod {what}", unit, [value], reference))
    return figures


def standby(outer: Bench) -> list[Figure]:
    """Wakes of three apps from both modes, beside cold starts and the apps' own starts; and what standby costs."""
    apps = push_apps()
    with restricted(outer) as bench:
        with ThreadPoolExecutor(len(apps)) as pool:
            subjects = list(pool.map(lambda app: prepare(bench, app), apps))
        for run in range(bench.runs):
            until_idle(bench, subjects)
            for subject in subjects:
                subject.time_wake("paused")
                subject.time_own_start()
                subject.time_wake("stopped")
            for subject in subjects:
                # Each goes first in every other round.
                for variant in ["plain", "capable"][:: 1 if run % 2 else -1]:
                    # The tries would otherwise lock to the kubelet's one-second cycle.
                    time.sleep(SETTLE_SECONDS + run / bench.runs)
                    subject.time_cold_start(variant)
        until_idle(bench, subjects)
        return [figure for subject in subjects for figure in subject.figures()] + usage(bench, subjects)

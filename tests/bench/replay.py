"""Plays the same requests to a live Service and to the simulator."""

import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise

from bench import Bench
from kubernetes import Object
from traffic import Site

TAIL_SECONDS = 20
MAX_IN_FLIGHT = 500


@dataclass(frozen=True)
class Request:
    moment: float
    """Seconds from the start."""
    ms: float
    """The time that it takes with a core to itself."""


@dataclass(frozen=True)
class Case:
    name: str
    requests: list[Request]
    policy: str
    parameters: dict[str, str]
    concurrency: int = 0
    start_ms: int = 0
    """Added to the app's start-up time."""
    cpu_percent: int = 0
    pod_cpu: str = ""


@dataclass(frozen=True)
class Response:
    request: Request
    latency_ms: float
    listening: float
    """When the pod that answered began to listen, in seconds from the start."""

    @property
    def wait_ms(self) -> float:
        """Only for an app that uses no processor time."""
        return self.latency_ms - self.request.ms


@dataclass(frozen=True)
class Run:
    responses: list[Response] = field(default_factory=list)
    pods: list[tuple[float, int]] = field(default_factory=list)
    """Seconds from the start, and the pods at that time."""

    @property
    def pod_seconds(self) -> float:
        return sum(count * (later - now) for (now, count), (later, _) in pairwise(self.pods))


def deploy(bench: Bench, case: Case) -> Site:
    scaling = {} if case.policy == "kpa" else {"class": f"{case.policy}.autoscaling.ebb.dev"}
    service = bench.service(case.name, scaling, case.concurrency)
    template = service["spec"]["template"]
    template["metadata"]["annotations"] |= {f"autoscaling.ebb.dev/{key}": text for key, text in case.parameters.items()}
    container = template["spec"]["containers"][0]
    container["env"] = [{"name": "START_MS", "value": str(case.start_ms)}]
    if case.pod_cpu:
        container["resources"] = {"requests": {"cpu": "25m"}, "limits": {"cpu": case.pod_cpu}}
    return bench.deploy_manifest(service)


def send_all(site: Site, case: Case, start: float) -> list[Response]:
    """Send each request at its time, whether or not the earlier ones have been answered."""

    def send(request: Request) -> Response:
        compute_ms, sent = request.ms * case.cpu_percent / 100, time.monotonic()
        answer = site.get(round(request.ms - compute_ms), round(compute_ms * 1000))
        now = time.monotonic()
        return Response(request, (now - sent) * 1000, answer.listening_ms / 1000 - time.time() + now - start)

    with ThreadPoolExecutor(MAX_IN_FLIGHT) as pool:
        sent = []
        for request in case.requests:
            time.sleep(max(0, start + request.moment - time.monotonic()))
            sent.append(pool.submit(send, request))
        return [response.result() for response in sent]


def play(bench: Bench, cases: list[Case], sites: dict[str, Site]) -> list[Run]:
    """Play the cases side by side, each from no pods."""
    for case in cases:
        bench.until_no_pods(f"serving.knative.dev/service={case.name}")
    runs, start = [Run() for _ in cases], time.monotonic()
    ends = [case.requests[-1].moment + TAIL_SECONDS for case in cases]
    with ThreadPoolExecutor(len(cases)) as pool:
        senders = [pool.submit(send_all, sites[case.name], case, start) for case in cases]
        while (now := time.monotonic() - start) < max(ends):
            pods = [pod["metadata"] for pod in bench.api.items(bench.pods)]
            counts = Counter(
                pod["labels"]["serving.knative.dev/service"] for pod in pods if "deletionTimestamp" not in pod
            )
            for case, run, end in zip(cases, runs, ends, strict=True):
                if now < end:
                    run.pods.append((now, counts[case.name]))
            time.sleep(0.2)
        for run, sender in zip(runs, senders, strict=True):
            run.responses.extend(sender.result())
    return runs


def simulate(case: Case, startup_ms: float, request_time: str = "") -> Object:
    """Without `request_time`, each request takes its own."""
    flags = [f"--set={key}={text}" for key, text in case.parameters.items()]
    flags += [f"--container-concurrency={case.concurrency}", f"--startup-time={startup_ms:.0f}ms"]
    flags += [f"--request-time={request_time}"] if request_time else []
    flags += [f"--cpu-share={case.cpu_percent}%", f"--pod-cpu={case.pod_cpu}"] if case.pod_cpu else []
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as trace:
        trace.write("timestamp,duration_ms\n" + "".join(f"{one.moment:.4f},{one.ms:.1f}\n" for one in case.requests))
        trace.flush()
        flags += [f"--trace={trace.name}", f"--tail={TAIL_SECONDS}s", "--output=json"]
        command = [os.environ["EBB_BINARY"], "plugin", "simulate", case.policy, *flags]
        # Its notes would come between the rows of the benchmark's table.
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise RuntimeError(f"cannot simulate {case.name}: {finished.stderr}")
    result: Object = json.loads(finished.stdout)
    return result

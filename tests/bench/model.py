"""The scenario that checks the simulator against a live run of the same trace. It works only on ebb."""

import json
import os
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from statistics import median, quantiles

from bench import Bench
from figures import Figure, Reference
from kubernetes import Object

REQUEST_MS = 1000
CONCURRENCY = 2
WINDOW = "6s"
SECONDS = 180
TAIL_SECONDS = 20


def arrivals() -> list[float]:
    """Lone requests about as far apart as a pod is kept, and two spells of three requests a second."""
    rng, times, now = random.Random(1), [], 1.0
    while now < SECONDS:
        times.append(now)
        is_busy = 50 < now < 70 or 120 < now < 140
        now += rng.expovariate(3) if is_busy else rng.uniform(2, 20)
    return times


def simulate(times: list[float], startup_ms: float) -> Object:
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as trace:
        trace.write("timestamp\n" + "".join(f"{moment:.3f}\n" for moment in times))
        trace.flush()
        flags = [f"--trace={trace.name}", f"--set=window={WINDOW}", f"--container-concurrency={CONCURRENCY}"]
        flags += [f"--startup-time={startup_ms:.0f}ms", f"--request-time={REQUEST_MS}ms", f"--tail={TAIL_SECONDS}s"]
        command = [os.environ["EBB_BINARY"], "plugin", "simulate", "kpa", "--output=json", *flags]
        result: Object = json.loads(subprocess.check_output(command))
        return result


def model(bench: Bench) -> list[Figure]:
    """Three minutes of seeded traffic through kpa, live and simulated."""
    site, times = bench.deploy("model", {"window": WINDOW}, CONCURRENCY), arrivals()
    bench.until_no_pods()
    start = time.monotonic()

    def send(moment: float) -> tuple[float, float]:
        """Give the wait in milliseconds, and when the pod that answered began to listen."""
        time.sleep(max(0, start + moment - time.monotonic()))
        sent = time.monotonic()
        listening = site.get(REQUEST_MS).listening_ms / 1000 - time.time() + time.monotonic()
        return (time.monotonic() - sent) * 1000 - REQUEST_MS, listening - start

    counts = []
    with ThreadPoolExecutor(len(times)) as pool:
        answers = pool.map(send, times)
        while (now := time.monotonic() - start) < times[-1] + TAIL_SECONDS:
            counts.append((now, sum("deletionTimestamp" not in pod["metadata"] for pod in bench.api.items(bench.pods))))
            time.sleep(0.2)
        waits, listen_times = zip(*answers, strict=True)

    pod_seconds = sum(count * (later - now) for (now, count), (later, _) in pairwise(counts))
    cold = [
        wait
        for index, (moment, wait) in enumerate(zip(times, waits, strict=True))
        if next(count for now, count in reversed(counts) if now < moment) == 0
        and listen_times[index] > moment
        and all(times[earlier] + waits[earlier] / 1000 < moment for earlier in range(index))
    ]
    simulated = simulate(times, median(cold))
    pairs = [
        ("cold starts", "requests", simulated["cold_starts"], len(cold)),
        ("pod time", "s", simulated["pod_seconds"], pod_seconds),
        ("wait, 90th percentile", "ms", simulated["wait_ms"]["p90"], quantiles(waits, n=10)[-1]),
        ("longest wait", "ms", simulated["wait_ms"]["max"], max(waits)),
    ]
    return [
        Figure(f"start-up time given, from {len(times)} requests", "ms", cold),
        *(Figure(f"simulated {name}", unit, [value], Reference("live", [live])) for name, unit, value, live in pairs),
    ]

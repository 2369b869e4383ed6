"""The scenario that checks the simulator against live runs of the same traffic. It works only on ebb."""

import math
import random
from collections.abc import Iterator
from statistics import NormalDist, median

import replay
from bench import Bench
from figures import Figure, Reference
from kubernetes import Object
from replay import Case, Request, Run

REQUEST_MS = 1000
VARIED_P50_MS, VARIED_P95_MS = 400, 1200


def lone_requests() -> list[Request]:
    """Three minutes of requests about as far apart as a pod is kept, with two spells of three a second."""
    rng, requests, now = random.Random(1), [], 1.0
    while now < 180:
        requests.append(Request(now, REQUEST_MS))
        is_busy = 50 < now < 70 or 120 < now < 140
        now += rng.expovariate(3) if is_busy else rng.uniform(2, 20)
    return requests


def wave(seconds: int, least: float, most: float) -> list[float]:
    """Random times, at a rate that swells from the least a second to the most and back."""
    rng, times, now = random.Random(1), [], 1.0
    while now < seconds:
        if rng.uniform(0, most) < least + (most - least) * (1 - math.cos(math.tau * now / seconds)) / 2:
            times.append(now)
        now += rng.expovariate(most)
    return times


def varied_requests() -> list[Request]:
    """Log-normal times, in random order. The first request takes none, and so shows the start-up time."""
    first, *moments = wave(140, 2, 8)
    spread = math.log(VARIED_P95_MS / VARIED_P50_MS) / NormalDist().inv_cdf(0.95)
    logarithms = NormalDist(math.log(VARIED_P50_MS), spread).quantiles(len(moments) + 1)
    random.Random(1).shuffle(logarithms)
    return [Request(first, 0), *map(Request, moments, map(math.exp, logarithms))]


def percentile(values: list[float], percent: int) -> float:
    """By rank, as the simulator does."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def compared(name: str, unit: str, simulated: float, live: float) -> Figure:
    return Figure(name, unit, [simulated], Reference("live", [live]))


def cold_start_figures(case: Case, run: Run) -> Iterator[Figure]:
    cold = [
        response.wait_ms
        for index, response in enumerate(run.responses)
        if next(count for now, count in reversed(run.pods) if now < response.request.moment) == 0
        and response.listening > response.request.moment
        and all(one.request.moment + one.wait_ms / 1000 < response.request.moment for one in run.responses[:index])
    ]
    simulated, waits = replay.simulate(case, median(cold)), [response.wait_ms for response in run.responses]
    yield Figure(f"{case.name}: start-up time given, for {len(waits)} requests", "ms", cold)
    yield compared(f"{case.name}: cold starts", "requests", simulated["cold_starts"], len(cold))
    yield compared(f"{case.name}: pod time", "s", simulated["pod_seconds"], run.pod_seconds)
    yield compared(f"{case.name}: wait, p90", "ms", simulated["wait_ms"]["p90"], percentile(waits, 90))
    yield compared(f"{case.name}: longest wait", "ms", simulated["wait_ms"]["max"], max(waits))


def latency_figures(case: Case, run: Run, request_time: str = "") -> Iterator[Figure]:
    """The simulator is given the wait of the first request as the start-up time."""
    startup_ms, latencies = run.responses[0].wait_ms, [response.latency_ms for response in run.responses]

    def figures(name: str, simulated: Object) -> Iterator[Figure]:
        for percent in (50, 95):
            live = percentile(latencies, percent)
            yield compared(f"{name}: latency, p{percent}", "ms", simulated["latency_ms"][f"p{percent}"], live)
        yield compared(f"{name}: pod time", "s", simulated["pod_seconds"], run.pod_seconds)

    yield Figure(f"{case.name}: start-up time given, for {len(latencies)} requests", "ms", [startup_ms])
    yield from figures(case.name, replay.simulate(case, startup_ms))
    if request_time:
        yield from figures(f"{case.name}, given only {request_time}", replay.simulate(case, startup_ms, request_time))


def model(bench: Bench) -> Iterator[Figure]:
    """Seeded traffic through kpa and latency, simulated and live. It takes eight minutes."""
    parameters = {"window": "20s", "target": "4", "max-scale": "6"}
    busy = Case("busy-pods", varied_requests(), "kpa", parameters, cpu_percent=20, pod_cpu="250m")
    cold = Case("cold-starts", lone_requests(), "kpa", {"window": "6s"}, concurrency=2)
    swell = [Request(moment, REQUEST_MS) for moment in wave(240, 1, 20)]
    waves = [
        Case(f"wave-{policy}", swell, policy, parameters, concurrency=4, start_ms=4300)
        for policy, parameters in (("kpa", {}), ("latency", {"p95": "2s"}))
    ]
    sites = {case.name: replay.deploy(bench, case) for case in (busy, cold, *waves)}

    # This one needs the processors to itself. Meanwhile the others lose their first pods.
    (run,) = replay.play(bench, [busy], sites)
    yield from latency_figures(busy, run, f"p50={VARIED_P50_MS}ms,p95={VARIED_P95_MS}ms")
    cold_run, *wave_runs = replay.play(bench, [cold, *waves], sites)
    yield from cold_start_figures(cold, cold_run)
    for case, run in zip(waves, wave_runs, strict=True):
        yield from latency_figures(case, run)

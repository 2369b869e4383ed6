"""Simulate predictive and kpa on the same traffic, and print the figures as a Markdown table."""

import argparse
import json
import resource
import subprocess
import time
from dataclasses import dataclass

from figures import HEADER, Figure, Reference

PATTERN = ["--pattern", "fleet", "--length", "24h"]


@dataclass(frozen=True)
class Simulation:
    cold_starts: int
    pod_seconds: float
    calls: int
    seconds: float
    processor_seconds: float


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def simulate(ebb: str, policy: str, traffic: list[str]) -> Simulation:
    command = [ebb, "plugin", "simulate", policy, "--output", "json", *traffic]
    start, used = time.perf_counter(), processor_seconds()
    result = json.loads(subprocess.check_output(command))
    seconds, used = time.perf_counter() - start, processor_seconds() - used
    return Simulation(result["cold_starts"], result["pod_seconds"], result["calls"], seconds, used)


def costs(simulation: Simulation) -> list[Figure]:
    """A call is charged its share of the whole command: compiling, reading the trace and the model."""
    return [
        Figure("time to simulate", "s", [simulation.seconds]),
        Figure("processor time to simulate", "s", [simulation.processor_seconds]),
        Figure("processor time a call", "µs", [simulation.processor_seconds / simulation.calls * 1e6]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ebb", help="the binary")
    parser.add_argument("trace", nargs="?", help="a trace to replay, in place of a day of the built-in fleet")
    arguments = parser.parse_args()
    traffic = ["--trace", arguments.trace] if arguments.trace else PATTERN
    kpa, predictive = (simulate(arguments.ebb, policy, traffic) for policy in ("kpa", "predictive"))
    comparison = [
        Figure("cold starts", "requests", [predictive.cold_starts], Reference("kpa", [kpa.cold_starts])),
        Figure("pod time", "s", [predictive.pod_seconds], Reference("kpa", [kpa.pod_seconds])),
    ]
    print(HEADER)
    for policy, figures in (("predictive", comparison + costs(predictive)), ("kpa", costs(kpa))):
        for figure in figures:
            print(figure.row(policy))
    print()


if __name__ == "__main__":
    main()

"""A scaling policy: enough pods for the recent peak of load, and some to spare."""

import math

from ebb_sdk import BasePolicy, Decision, Needs, Observation, Parameters


class Policy(BasePolicy):
    def __init__(self, parameters: Parameters) -> None:
        self.per_pod = parameters.number("per-pod", 10, low=0.1)
        self.spare = parameters.integer("spare", 1, low=0, high=100)

    def needs(self) -> Needs:
        return Needs(history_seconds=30)

    def decide(self, observation: Observation) -> Decision:
        now = observation.in_flight + observation.queued
        peak = max([now, *(sample.concurrency for sample in observation.history)])
        if peak == 0:
            return Decision(0, "no requests", wake="idle")
        pods = math.ceil(peak / self.per_pod) + self.spare
        return Decision(pods, f"a peak of {peak:.1f} requests, and {self.spare} to spare")

"""A scaling policy: learns how many requests a pod can take at once while the 95th percentile keeps its target."""

import math

from ebb_sdk import BasePolicy, Decision, Needs, Observation, Parameters

PERIOD = 10
"""The seconds between two adjustments, and over which the responses and the load are averaged."""


class Policy(BasePolicy):
    def __init__(self, parameters: Parameters) -> None:
        p95 = parameters.duration("p95", 0.5)
        self.aim_ms = p95 * 1000 * (1 - parameters.number("margin", 0.05, low=0, high=0.9))
        # How long pods stay after the load that needed them.
        self.hold_seconds = parameters.duration("hold", 30)
        if not 10 <= self.hold_seconds <= 3600:
            parameters.refuse("hold", "must be from 10s to 1h")
        self.most_per_pod = parameters.container_concurrency or math.inf

    def needs(self) -> Needs:
        return Needs(history_seconds=int(self.hold_seconds))

    def decide(self, observation: Observation) -> Decision:
        match observation.state.split():
            case [b"1", *saved]:
                per_pod, adjusted_ms = map(float, saved)
            case _:
                per_pod, adjusted_ms = 2, 0
        loads = [sample.concurrency for sample in observation.history]
        span = min(max(len(loads), 1), PERIOD)
        peak = max((sum(loads[end - span : end]) / span for end in range(span, len(loads) + 1)), default=0)
        p95_ms = observation.responses(PERIOD).total.percentile_ms(95)
        if p95_ms is not None and observation.now_ms - adjusted_ms >= PERIOD * 1000:
            adjusted_ms = observation.now_ms
            if p95_ms > self.aim_ms:
                per_pod *= 0.8
            elif per_pod < peak:
                per_pod *= 1.05
        # The lower limit bounds the cost of an app that is too slow however many pods it has.
        per_pod = min(max(per_pod, 0.5), self.most_per_pod)
        state = f"1 {per_pod} {adjusted_ms}".encode()
        if peak == 0 and observation.in_flight + observation.queued == 0:
            return Decision(0, "no requests", state, wake="idle")
        seen = "not known yet" if p95_ms is None else f"{math.ceil(p95_ms)} ms"
        reason = f"p95 is {seen}; a peak of {math.ceil(peak)} requests, {per_pod:.2f} for each pod"
        return Decision(max(math.ceil(peak / per_pod), 1), reason, state)

"""What the webhooks add to a write."""

import time
from statistics import median, quantiles

from bench import Bench
from figures import Figure, Reference
from processes import processor_us

PAIRS = 500
# The webhooks are not called for this user.
EXEMPT = "system:serviceaccount:knative-serving:ebb-controller"
CONTROLLER, API_SERVER = "/ebb controller", r"\S*kube-apiserver"


def admission(bench: Bench) -> list[Figure]:
    """Dry runs of creating a Service, as a user and as the one account that skips the webhooks."""
    service = bench.service("trial", {"target": "10", "max-scale": "5"})

    def create_ms(user: str) -> float:
        headers = {"impersonate-user": user, "impersonate-group": "system:masters"}
        start = time.perf_counter()
        bench.api.call("POST", f"{bench.services}?dryRun=All", service, headers)
        return (time.perf_counter() - start) * 1000

    def cost_us(user: str, command: str) -> float:
        before = processor_us(command)
        for _ in range(PAIRS):
            create_ms(user)
        return (processor_us(command) - before) / PAIRS

    runs = [
        list(zip(*((create_ms("bench"), create_ms(EXEMPT)) for _ in range(PAIRS)), strict=True))
        for _ in range(bench.runs)
    ]
    in_ebb, in_server = (cost_us("bench", command) - cost_us(EXEMPT, command) for command in (CONTROLLER, API_SERVER))
    tails = [[quantiles(times, n=100)[98] for times in run] for run in runs]
    return [
        Figure("added at the median", "ms", [median(admitted) - median(exempt) for admitted, exempt in runs]),
        Figure("added at the 99th percentile", "ms", [admitted - exempt for admitted, exempt in tails]),
        Figure(
            "a create, 99th percentile",
            "ms",
            [admitted for admitted, _ in tails],
            Reference("with no webhook", [exempt for _, exempt in tails]),
        ),
        Figure("processor time added in ebb", "µs", [in_ebb], Reference("in the API server", [in_server])),
    ]

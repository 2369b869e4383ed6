"""From the success of a build until its Revision is being deployed."""

import time

from bench import Bench
from figures import Figure, Reference
from kubernetes import Object
from timing import now_ms, until

GROUP = "bench.ebb.dev"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"

SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
DEFINITION: Object = {
    "metadata": {"name": f"runs.{GROUP}"},
    "spec": {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": "Run", "plural": "runs"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": SCHEMA}],
    },
}
ROLE: Object = {
    "metadata": {"name": GROUP, "labels": {"serving.knative.dev/controller": "true"}},
    "rules": [{"apiGroups": [GROUP], "resources": ["runs"], "verbs": ["get", "list", "watch", "create", "patch"]}],
}


def until_deploying_ms(bench: Bench, name: str, start: float) -> float:
    path = f"/apis/apps/v1/namespaces/{bench.namespace}/deployments?labelSelector=serving.knative.dev/service={name}"
    until(f"{name} has a Deployment", lambda: bench.api.items(path), every=0.005)
    return now_ms() - start


def after_build_ms(bench: Bench, name: str) -> float:
    service = bench.service(name, {})
    service["spec"]["build"] = {"apiVersion": f"{GROUP}/v1", "kind": "Run", "spec": {}}
    bench.api.call("POST", bench.services, service)
    runs = f"/apis/{GROUP}/v1/namespaces/{bench.namespace}/runs"
    until(f"{name} is building", lambda: "Building" in str(bench.api.get(f"{bench.services}/{name}").get("status")))
    run = next(
        run["metadata"]["name"] for run in bench.api.items(runs) if run["metadata"]["name"].startswith(f"{name}-")
    )
    # As after a real build, the last try's pod has long started.
    time.sleep(2)
    start = now_ms()
    bench.api.call("PATCH", f"{runs}/{run}", {"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}})
    return until_deploying_ms(bench, name, start)


def build(bench: Bench) -> list[Figure]:
    """From a build's report of success until its Revision has a Deployment."""
    bench.api.call("POST", DEFINITIONS, DEFINITION)
    bench.api.call("POST", ROLES, ROLE)
    try:
        built, plain = [], []
        for run in range(bench.runs):
            built.append(after_build_ms(bench, f"built-{run}"))
            time.sleep(2)
            start = now_ms()
            bench.create(f"plain-{run}", {})
            plain.append(until_deploying_ms(bench, f"plain-{run}", start))
    finally:
        bench.api.call("DELETE", f"{ROLES}/{GROUP}")
        bench.api.call("DELETE", f"{DEFINITIONS}/runs.{GROUP}")
    return [
        Figure("from success to a Deployment", "ms", built, Reference("from creating a Service with no build", plain))
    ]

"""The scenario for the ingress host. Unlike the others, it works only on ebb."""

from concurrent.futures import ThreadPoolExecutor

from bench import Bench
from figures import Figure, Reference
from kubernetes import is_ready, kubectl
from timing import now_ms, until
from traffic import Site

PRESENT = 1000
SYSTEM = ("--namespace", "knative-serving")
CONTROLLER = "deployment/ebb-controller"
CONTROLLER_PODS = "/api/v1/namespaces/knative-serving/pods?labelSelector=app.kubernetes.io/component=controller"


def plugin_calls() -> int:
    return kubectl("logs", *SYSTEM, CONTROLLER).count("calling the ingress plugin")


def ingress(bench: Bench) -> list[Figure]:
    """One more KIngress behind Kourier among a thousand, and a restart of the controller."""
    kingresses = f"/apis/networking.internal.knative.dev/v1alpha1/namespaces/{bench.namespace}/ingresses"
    kubectl("set", "env", *SYSTEM, CONTROLLER, "EBB_LOG=info,ebb_controller::ingress::translation=debug")
    kubectl("rollout", "status", *SYSTEM, CONTROLLER)
    pod = bench.start_bare_pod().site.host
    kubectl("label", "--namespace", bench.namespace, "pod", pod, "backend=true")
    kubectl("expose", "--namespace", bench.namespace, "pod", pod, "--name=backend", "--port=8080")

    def site(name: str) -> Site:
        return Site(bench.kourier, f"{name}.{bench.namespace}.test")

    def create(name: str) -> None:
        split = {"serviceNamespace": bench.namespace, "serviceName": "backend", "servicePort": 8080}
        annotations = {"networking.knative.dev/ingress.class": "kourier.ingress.networking.knative.dev"}
        spec = {"rules": [{"hosts": [site(name).host], "http": {"paths": [{"splits": [split]}]}}]}
        kind = {"apiVersion": "networking.internal.knative.dev/v1alpha1", "kind": "Ingress"}
        bench.api.call(
            "POST", kingresses, {**kind, "metadata": {"name": name, "annotations": annotations}, "spec": spec}
        )

    def program(name: str) -> float:
        start = now_ms()
        create(name)
        until(f"{name} is Ready", lambda: is_ready(bench.api.get(f"{kingresses}/{name}")))
        site(name).get()
        return now_ms() - start

    def restart(name: str) -> float:
        """The change is made while no controller runs, so only the new one can have sent it to Envoy."""
        kubectl("scale", *SYSTEM, CONTROLLER, "--replicas=0")
        until("the controller is gone", lambda: not bench.api.items(CONTROLLER_PODS), every=0.2)
        bench.api.call("DELETE", f"{kingresses}/{name}")
        site(name).get()
        start = now_ms()
        kubectl("scale", *SYSTEM, CONTROLLER, "--replicas=1")
        until(f"{name} is gone from Envoy", lambda: not site(name).try_get())
        site("present-0").get()
        return now_ms() - start

    program("first")
    alone = [program(f"alone-{run}") for run in range(bench.runs)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, (f"present-{number}" for number in range(PRESENT))))
    until("all are Ready", lambda: all(map(is_ready, bench.api.items(kingresses))), every=2, limit=900)
    before = plugin_calls()
    among = [program(f"more-{run}") for run in range(bench.runs)]
    calls = (plugin_calls() - before) / bench.runs
    restarts = [restart(f"more-{run}") for run in range(bench.runs)]
    bench.api.call("DELETE", kingresses)
    kubectl("set", "env", *SYSTEM, CONTROLLER, "EBB_LOG-")
    return [
        Figure(f"one more among {PRESENT:,}, until Ready", "ms", among, Reference("among few", alone)),
        Figure("plugin calls for it", "calls", [calls]),
        Figure("from asking for a new controller until Envoy follows a change", "ms", restarts),
    ]

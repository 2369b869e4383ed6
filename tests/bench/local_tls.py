"""The scenario for cluster-local-domain-tls. It works only on ebb, and needs openssl."""

import subprocess
import tempfile
from collections.abc import Callable

from bench import Bench
from figures import Figure, Reference
from kubernetes import is_ready, kubectl
from processes import processor_us
from timing import until
from traffic import LOAD_SECONDS, h2load
from warm import PROXY

INTERNAL = "/api/v1/namespaces/knative-serving/services/ebb-internal"
NEW_CONNECTIONS = 500
PORTS = {"http": 80, "https": 443}


def local_tls(bench: Bench) -> list[Figure]:
    """A cluster-local host over HTTPS and over HTTP. A KIngress written by hand saves installing cert-manager."""
    namespace, host = ("--namespace", bench.namespace), f"local.{bench.namespace}.svc"
    pod = bench.start_bare_pod().site.host
    kubectl("label", *namespace, "pod", pod, "local=true")
    kubectl("expose", *namespace, "pod", pod, "--name=local", "--port=8080")
    with tempfile.TemporaryDirectory() as folder:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{folder}/key"]
        request = ["openssl", "req", "-x509", "-subj", "/CN=local", "-out", f"{folder}/crt"]
        subprocess.run([*request, *key], check=True, capture_output=True)
        kubectl("create", *namespace, "secret", "tls", "local", f"--cert={folder}/crt", f"--key={folder}/key")
    split = {"serviceNamespace": bench.namespace, "serviceName": "local", "servicePort": 8080}
    spec = {
        "rules": [{"hosts": [host], "visibility": "ClusterLocal", "http": {"paths": [{"splits": [split]}]}}],
        "tls": [{"hosts": [host], "secretNamespace": bench.namespace, "secretName": "local"}],
    }
    annotations = {"networking.knative.dev/ingress.class": "ebb.ingress.networking.knative.dev"}
    kind = {"apiVersion": "networking.internal.knative.dev/v1alpha1", "kind": "Ingress"}
    kingresses = f"/apis/{kind['apiVersion']}/namespaces/{bench.namespace}/ingresses"
    metadata = {"name": "local", "annotations": annotations}
    bench.api.call("POST", kingresses, {**kind, "metadata": metadata, "spec": spec})
    until("the KIngress is Ready", lambda: is_ready(bench.api.get(f"{kingresses}/local")))
    address = bench.api.get(INTERNAL)["spec"]["clusterIP"]

    def load(scheme: str, *flags: str) -> float:
        return h2load("--h1", f"--connect-to={address}:{PORTS[scheme]}", *flags, f"{scheme}://{host}/")

    def throughput(scheme: str) -> float:
        return load(scheme, "-c32", f"-D{LOAD_SECONDS}")

    def connection_cost(scheme: str) -> float:
        """In the proxy alone, because a rate would mostly show the client's half of the handshake."""
        before = processor_us(PROXY)
        load(scheme, f"-c{NEW_CONNECTIONS}", f"-n{NEW_CONNECTIONS}")
        return (processor_us(PROXY) - before) / NEW_CONNECTIONS

    def compare(name: str, unit: str, measure: Callable[[str], float]) -> Figure:
        tries = [(measure("https"), measure("http")) for _ in range(bench.runs)]
        return Figure(name, unit, [secure for secure, _ in tries], Reference("HTTP", [plain for _, plain in tries]))

    figures = [
        compare("throughput over HTTPS, 32 connections", "req/s", throughput),
        compare("processor time for a request on a new connection", "µs", connection_cost),
    ]
    bench.api.call("DELETE", kingresses)
    return figures

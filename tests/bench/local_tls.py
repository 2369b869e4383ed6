"""The scenario for cluster-local-domain-tls. It works only on ebb, and needs openssl."""

import re
import subprocess
import tempfile

from bench import Bench
from figures import Figure, Reference
from kubernetes import is_ready, kubectl
from timing import until
from traffic import LOAD_SECONDS, RequestError

INTERNAL = "/api/v1/namespaces/knative-serving/services/ebb-internal"
NEW_CONNECTIONS = 200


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

    def rate(scheme: str, port: int, flags: list[str]) -> float:
        command = ["h2load", "--h1", f"--connect-to={address}:{port}", *flags, f"{scheme}://{host}/"]
        report = subprocess.check_output(command, text=True)
        if " 0 failed, 0 errored" not in report:
            raise RequestError(report)
        return float(re.findall(r"([\d.]+) req/s", report)[0])

    def compare(name: str, *flags: str) -> Figure:
        tries = [(rate("https", 443, [*flags]), rate("http", 80, [*flags])) for _ in range(bench.runs)]
        return Figure(name, "req/s", [secure for secure, _ in tries], Reference("HTTP", [plain for _, plain in tries]))

    figures = [
        compare("throughput over HTTPS, 32 connections", "-c32", f"-D{LOAD_SECONDS}"),
        compare("with a new connection for each request", f"-c{NEW_CONNECTIONS}", f"-n{NEW_CONNECTIONS}"),
    ]
    bench.api.call("DELETE", kingresses)
    return figures

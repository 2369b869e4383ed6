"""What the scenarios are written with: Services, bare pods and the platform's memory."""

import time
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlparse

from kubernetes import Api, Object, is_ready
from timing import now_ms, until
from traffic import Site


@dataclass(frozen=True)
class BarePod:
    site: Site
    start_ms: float
    """From asking for the pod until the app listened."""


@dataclass(frozen=True)
class Bench:
    api: Api
    namespace: str
    gateway: str
    kourier: str
    image: str
    nginx: str
    runs: int
    fleet: int
    system_namespaces: list[str]
    components: int = 1

    @property
    def services(self) -> str:
        return f"/apis/serving.knative.dev/v1/namespaces/{self.namespace}/services"

    @property
    def pods(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods"

    def service(self, name: str, scaling: dict[str, str], concurrency: int = 0) -> Object:
        template = {
            "metadata": {"annotations": {f"autoscaling.knative.dev/{key}": value for key, value in scaling.items()}},
            "spec": {"containerConcurrency": concurrency, "containers": [{"image": self.image}]},
        }
        kind = {"apiVersion": "serving.knative.dev/v1", "kind": "Service"}
        return {**kind, "metadata": {"name": name}, "spec": {"template": template}}

    def create(self, name: str, scaling: dict[str, str], concurrency: int = 0) -> None:
        self.api.call("POST", self.services, self.service(name, scaling, concurrency))

    def deploy(self, name: str, scaling: dict[str, str], concurrency: int = 0) -> Site:
        """Create a Service, and wait until it is Ready and answers."""
        site = self.deploy_manifest(self.service(name, scaling, concurrency))
        until(f"{name} answers", site.try_get)
        return site

    def deploy_manifest(self, service: Object) -> Site:
        self.api.call("POST", self.services, service)
        return self.until_ready(service["metadata"]["name"])

    def until_ready(self, name: str) -> Site:
        def ready() -> Object | None:
            service = self.api.get(f"{self.services}/{name}")
            return service if is_ready(service) else None

        service = until(f"{name} is Ready", ready, every=0.05, limit=600)
        return Site(self.gateway, urlparse(service["status"]["url"]).netloc)

    def until_no_pods(self, selector: str = "") -> None:
        until("the pods are gone", lambda: not self.api.items(f"{self.pods}?labelSelector={selector}"), every=0.25)

    def address_of(self, pod: str) -> str:
        address = until(f"{pod} has an IP", lambda: self.api.get(f"{self.pods}/{pod}")["status"].get("podIP"), 0.05)
        return f"{address}:8080"

    def start_bare_pod(self) -> BarePod:
        """Start the app with no platform."""
        spec = {"containers": [{"name": "app", "image": self.image, "imagePullPolicy": "IfNotPresent"}]}
        start = now_ms()
        name = self.api.call("POST", self.pods, {"metadata": {"generateName": "bare-"}, "spec": spec})["metadata"][
            "name"
        ]
        site = Site(self.address_of(name), name)
        return BarePod(site, until(f"{name} answers", site.try_get).listening_ms - start)

    def memory_samples(self, namespaces: list[str]) -> dict[str, Object]:
        """The memory of each pod there, by its name, as the kubelet next samples it."""
        asked = time.time()
        nodes = [node["metadata"]["name"] for node in self.api.items("/api/v1/nodes")]

        def fresh_samples() -> dict[str, Object] | None:
            samples = {
                pod["podRef"]["name"]: pod.get("memory", {})
                for node in nodes
                for pod in self.api.get(f"/api/v1/nodes/{node}/proxy/stats/summary")["pods"]
                if pod["podRef"]["namespace"] in namespaces
            }
            fresh = all(one and datetime.fromisoformat(one["time"]).timestamp() > asked for one in samples.values())
            return samples if fresh else None

        return until("the kubelet has sampled memory", fresh_samples, every=1)

    def resident_mib(self) -> float:
        """The memory of the platform's own pods, but for the Envoy that is installed for `ingress`."""
        samples = self.memory_samples(self.system_namespaces).items()
        return sum(int(one["rssBytes"]) for name, one in samples if not name.startswith("kourier-gateway")) / 2**20

    def clear(self) -> None:
        """Remove what the last scenario left, so that the next has the machine to itself."""
        self.api.call("DELETE", self.services)
        self.api.call("DELETE", self.pods)
        revisions = f"/apis/serving.knative.dev/v1/namespaces/{self.namespace}/revisions"
        until("the revisions are gone", lambda: not self.api.items(revisions), every=1, limit=900)
        self.until_no_pods()

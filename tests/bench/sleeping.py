"""What the scenarios of standby share: restricted Services, a timed request, and a look at whether an app sleeps."""

import contextlib
import dataclasses
import re
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse

import kubernetes
from bench import Bench
from kubernetes import Object, is_ready
from processes import in_cgroup
from timing import until
from traffic import RequestError, Site

MODES = ("paused", "stopped")
CONTAINER = {
    "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}},
    "securityContext": {
        "allowPrivilegeEscalation": False,
        "runAsNonRoot": True,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    },
}


@contextlib.contextmanager
def restricted(bench: Bench) -> Iterator[Bench]:
    """The same in a new namespace, which enforces `restricted` Pod Security."""
    with kubernetes.scratch_namespace(bench.api) as namespace:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        bench.api.call("PATCH", f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": labels}})
        inside = dataclasses.replace(bench, namespace=namespace)
        yield inside
        inside.clear()


def deploy(bench: Bench, name: str, image: str, annotations: dict[str, str]) -> Site:
    service = bench.service(name, {})
    service["spec"]["template"]["metadata"]["annotations"] = annotations
    service["spec"]["template"]["spec"]["containers"] = [{"image": image, **CONTAINER}]
    bench.api.call("POST", bench.services, service)

    def url() -> str | None:
        service = bench.api.get(f"{bench.services}/{name}")
        return str(service["status"]["url"]) if is_ready(service) else None

    return Site(bench.gateway, urlparse(until(f"{name} is Ready", url, every=0.25)).netloc)


def post(site: Site) -> tuple[str, float]:
    """The body, and the milliseconds from before connecting until its last byte. The proxy never sends a POST twice."""
    host, port = site.address.rsplit(":", 1)
    request = f"POST /?resumes=1 HTTP/1.1\r\nhost: {site.host}\r\ncontent-length: 0\r\n\r\n".encode()
    length_header, received = re.compile(rb"(?i)content-length: (\d+)"), b""
    try:
        with socket.socket(socket.AF_INET6 if "[" in host else socket.AF_INET) as connection:
            connection.settimeout(120)
            start = time.perf_counter()
            connection.connect((host.strip("[]"), int(port)))
            connection.sendall(request)
            while chunk := connection.recv(4096):
                elapsed_ms = (time.perf_counter() - start) * 1000
                received += chunk
                head, end, body = received.partition(b"\r\n\r\n")
                if end and not head.startswith(b"HTTP/1.1 200"):
                    break
                if end and (length := length_header.search(head)) and len(body) >= int(length[1]):
                    return body.decode(), elapsed_ms
    except OSError as error:
        raise RequestError(f"{site.host}: {error!r}") from error
    raise RequestError(f"{site.host} answered {received!r}")


@dataclass(frozen=True)
class Reply:
    pod: str
    listening_ms: int
    resumes: int
    elapsed_ms: float


def ask(site: Site) -> Reply:
    body, elapsed_ms = post(site)
    pod, listening, resumes = body.split()
    return Reply(pod, int(listening), int(resumes), elapsed_ms)


def app_status(pod: Object) -> Object:
    statuses: list[Object] = pod["status"].get("containerStatuses", [])
    return next((status for status in statuses if status["name"] == "user-container"), {})


@dataclass(frozen=True)
class Launcher:
    """The first process of an app's container, in the node's /proc."""

    folder: Path
    mode: str

    @staticmethod
    def find(bench: Bench, pod: str, mode: str) -> "Launcher":
        def container() -> str | None:
            return app_status(bench.api.get(f"{bench.pods}/{pod}")).get("containerID")

        folders = in_cgroup(until(f"{pod} has a container", container, every=0.25).split("//")[1])
        return Launcher(min(folders, key=lambda folder: int(folder.name)), mode)

    def is_app_asleep(self) -> bool:
        """Whether the app is stopped by signal if it is to be paused, and has ended otherwise."""
        children = (self.folder / "task" / self.folder.name / "children").read_text().split()
        if self.mode == "stopped":
            return not children
        return {Path("/proc", child, "stat").read_text().rsplit(") ", 1)[1][0] for child in children} == {"T"}

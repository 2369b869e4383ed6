"""The components of the Wasm scenarios, Services that run them, and a timed request."""

import http.client
import json
import os
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from kubernetes import Object
from traffic import RequestError, Site

SHORT_WINDOW = {"autoscaling.knative.dev/window": "6s"}
ONE_INSTANCE = {"autoscaling.knative.dev/min-scale": "1", "autoscaling.knative.dev/max-scale": "1"}
GREETING = "Hello World!\n"


def built(name: str) -> Path:
    """One of the components that `make bench` builds."""
    return Path(os.environ.get("CARGO_TARGET_DIR", "target"), "bench-components", f"{name}.wasm").resolve(strict=True)


def numbered(number: int, folder: Path) -> Path:
    """The Rust example with another word in its data. Its code is compiled anew, and it answers `greeting(number)`."""
    hello, file = built("rust").read_bytes(), folder / f"{number}.wasm"
    if hello.count(b"Hello ") != 1:
        raise RuntimeError("the example does not hold its greeting exactly once")
    file.write_bytes(hello.replace(b"Hello ", b"%06d" % number))
    return file


def greeting(number: int) -> str:
    return GREETING.replace("Hello ", f"{number:06}")


def push(component: Path) -> str:
    """Returns the image."""
    image = f"{os.environ['CLUSTER_REGISTRY']}/bench-components:{component.stem}"
    pushed = json.loads(subprocess.check_output([os.environ["EBB_BINARY"], "push", component, image, "--output=json"]))
    return f"{image}@{pushed['manifest']}"


def service(name: str, image: str, annotations: dict[str, str]) -> Object:
    pod = {"runtimeClassName": "wasm", "containers": [{"image": image}]}
    spec = {"template": {"metadata": {"annotations": annotations}, "spec": pod}}
    return {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


@dataclass(frozen=True)
class Response:
    status: int
    body: str
    elapsed_ms: float
    """From before connecting until the last byte."""


def post(site: Site, path: str = "/") -> Response:
    """The proxy never sends a POST twice."""
    with closing(http.client.HTTPConnection(site.address, timeout=120)) as connection:
        start = time.perf_counter()
        try:
            connection.request("POST", path, headers={"Host": site.host})
            response = connection.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise RequestError(f"{site.host}: {error!r}") from error
        return Response(response.status, body.decode(), (time.perf_counter() - start) * 1000)


def time_answer(site: Site, expected: str, path: str = "/") -> float:
    response = post(site, path)
    if (response.status, response.body) != (200, expected):
        raise RequestError(f"{site.host} answered {response.status}: {response.body!r}, and not {expected!r}")
    return response.elapsed_ms

"""The Kubernetes API, through one `kubectl proxy`: a process for each call would disturb what is measured."""

import json
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from timing import until

Object = dict[str, Any]


@dataclass(frozen=True)
class Api:
    url: str

    def call(self, method: str, path: str, body: Object | None = None, headers: dict[str, str] | None = None) -> Object:
        kind = "merge-patch+json" if method == "PATCH" else "json"
        data = None if body is None else json.dumps(body).encode()
        headers = {"content-type": f"application/{kind}", **(headers or {})}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            with urllib.request.urlopen(request, timeout=120) as response:
                answer: Object = json.load(response)
                return answer
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"{method} {path}: {error.code} {error.read().decode()}") from None

    def get(self, path: str) -> Object:
        return self.call("GET", path)

    def items(self, path: str) -> list[Object]:
        return list(self.get(path)["items"])


@contextmanager
def connect() -> Iterator[Api]:
    with subprocess.Popen(["kubectl", "proxy", "--port=0"], stdout=subprocess.PIPE, text=True) as proxy:
        try:
            if not proxy.stdout or not (first_line := proxy.stdout.readline()):
                raise RuntimeError("kubectl proxy did not start")
            yield Api("http://" + first_line.split()[-1])
        finally:
            proxy.terminate()


@contextmanager
def scratch_namespace(api: Api) -> Iterator[str]:
    name = api.call("POST", "/api/v1/namespaces", {"metadata": {"generateName": "bench-"}})["metadata"]["name"]
    try:
        until("the namespace has a service account", lambda: api.items(f"/api/v1/namespaces/{name}/serviceaccounts"))
        yield name
    finally:
        api.call("DELETE", f"/api/v1/namespaces/{name}")


def kubectl(*words: str) -> str:
    return subprocess.check_output(["kubectl", *words], text=True)


def is_ready(resource: Object) -> bool:
    status = resource.get("status", {})
    current = status.get("observedGeneration") == resource["metadata"]["generation"]
    return current and any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", []))


def is_pod_ready(pod: Object) -> bool:
    conditions = pod["status"].get("conditions", [])
    is_stopping = "deletionTimestamp" in pod["metadata"]
    return not is_stopping and any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

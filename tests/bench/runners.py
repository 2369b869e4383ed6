"""A namespace's shared runner as the node sees it: its pods, their processes, and the compiled code that they map."""

import ctypes
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import Bench
from kubernetes import Object, is_pod_ready, kubectl
from processes import in_cgroup
from timing import until

DEPLOYMENT = "ebb-runner"
CONFIG = "/api/v1/namespaces/knative-serving/configmaps/config-deployment"
SELECTOR = "ebb.dev/runner=true"


@dataclass(frozen=True)
class Process:
    """A runner's, or that of `ebb up`."""

    pid: int
    code_directory: str

    def mapped_code(self) -> set[Path]:
        """Paths that the benchmark can open."""
        lines = Path(f"/proc/{self.pid}/maps").read_text().splitlines()
        paths = {line.split(maxsplit=5)[-1] for line in lines}
        return {Path(f"/proc/{self.pid}/root{path}") for path in paths if path.startswith(f"{self.code_directory}/")}

    def until_unloaded(self) -> None:
        until("no component's code is mapped", lambda: not self.mapped_code(), every=0.25)


@dataclass(frozen=True)
class Runner:
    pod: Object
    process: Process

    @property
    def name(self) -> str:
        return str(self.pod["metadata"]["name"])


def pods(bench: Bench) -> list[Object]:
    return bench.api.items(f"{bench.pods}?labelSelector={SELECTOR}")


def only_runner(bench: Bench) -> Runner:
    """Waits until the namespace has one runner pod, which is ready."""

    def find() -> Runner | None:
        found = pods(bench)
        if len(found) != 1 or not is_pod_ready(found[0]):
            return None
        folders = in_cgroup(found[0]["status"]["containerStatuses"][0]["containerID"].split("//")[1])
        return Runner(found[0], Process(min(int(folder.name) for folder in folders), "/code")) if folders else None

    return until("there is one runner, which is ready", find, every=0.25)


@contextmanager
def at_most_one(bench: Bench) -> Iterator[None]:
    """Load adds no second runner meanwhile, so all Services stay in the one that is measured."""
    bench.api.call("PATCH", CONFIG, {"data": {"runner-max-replicas": "1"}})
    try:
        yield
    finally:
        bench.api.call("PATCH", CONFIG, {"data": {"runner-max-replicas": None}})


def restart(bench: Bench) -> None:
    kubectl("--namespace", bench.namespace, "rollout", "restart", f"deployment/{DEPLOYMENT}")


def until_replaced(bench: Bench, old: list[Object]) -> None:
    """Waits until a runner is ready that is none of these pods."""
    names = {pod["metadata"]["name"] for pod in old}

    def is_replaced() -> bool:
        return any(is_pod_ready(pod) and pod["metadata"]["name"] not in names for pod in pods(bench))

    until("a new runner is ready", is_replaced, every=0.25, limit=900)


def cached_share(file: Path) -> float:
    """The share of the file's pages that are in the page cache. Asking reads none of them."""
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_COPY) as mapping:
        pages = ctypes.create_string_buffer(-(-len(mapping) // mmap.PAGESIZE))
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapping)))
        if ctypes.CDLL(None, use_errno=True).mincore(address, ctypes.c_size_t(len(mapping)), pages) != 0:
            raise OSError(ctypes.get_errno(), f"mincore failed on {file}")
    return sum(page & 1 for page in pages.raw) / len(pages)


def drop_from_cache(file: Path) -> None:
    with file.open("rb") as opened:
        # The kernel keeps the pages that it has not yet written.
        os.fsync(opened.fileno())
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

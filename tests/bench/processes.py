"""What the node's kernel says of a program in a pod. It is more exact than the kubelet's samples, and sooner."""

import contextlib
import re
import subprocess
import time
from pathlib import Path


def _folders(command: str) -> list[Path]:
    return [Path("/proc", pid) for pid in subprocess.check_output(["pgrep", "-f", f"^{command}"], text=True).split()]


def each_private_kib(command: str) -> list[int]:
    """The memory that each process with this command line has written to, which no other can share."""
    rollups = [(folder / "smaps_rollup").read_text() for folder in _folders(command)]
    return [int(re.findall(r"Anonymous:\s+(\d+)", rollup)[0]) for rollup in rollups]


def private_kib(command: str) -> int:
    """The private memory of the largest such process."""
    return max(each_private_kib(command))


def status_kib(pid: int) -> dict[str, int]:
    """The sizes in a process's status, such as VmRSS."""
    sizes = re.findall(r"^(\w+):\s+(\d+) kB$", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return {name: int(size) for name, size in sizes}


def processor_us(command: str) -> float:
    """The time that all threads with this command line have run."""
    return _processor_us(_folders(command))


def pod_processor_us(uid: str) -> float:
    """The same for a pod's processes."""
    return _processor_us(in_cgroup(uid))


def in_cgroup(name: str) -> list[Path]:
    """The processes whose cgroup has this pod's UID or this container's id in its path."""
    folders = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            # systemd's names have underscores for a UID's hyphens.
            if name in (folder / "cgroup").read_text().replace("_", "-"):
                folders.append(folder)
    return folders


def _processor_us(folders: list[Path]) -> float:
    """By each process's clock, which also counts the threads that have ended."""
    nanoseconds = 0
    for folder in folders:
        # A process may end after it was listed.
        with contextlib.suppress(OSError):
            # This is how clock_getcpuclockid(3) names it.
            nanoseconds += time.clock_gettime_ns(~int(folder.name) << 3 | 2)
    return nanoseconds / 1000

"""The scenario for large bodies, and for clients and apps that do not take them."""

import re
import resource
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack

from bench import Bench
from figures import Figure, Reference
from processes import private_kib
from traffic import LOAD_SECONDS, RequestError, Site
from warm import MEBIBYTE, ONE_POD, PROXY, RELEASE_WAIT_SECONDS, growth_mib

DOWNLOAD = 50 * MEBIBYTE
STALLED_CLIENTS = 500
UPLOADS, UPLOAD = 4000, 512 << 10


def h2load(site: Site, path: str, *flags: str) -> str:
    command = ["h2load", *flags, "-H", f":authority: {site.host}", f"http://{site.address}{path}"]
    return subprocess.check_output(command, text=True)


def download_rate(site: Site, *flags: str) -> float:
    """MiB a second, with four downloads at a time."""
    report = h2load(site, f"/?bytes={DOWNLOAD}", "-c4", f"-D{LOAD_SECONDS}", *flags)
    if " 0 failed, 0 errored" not in report:
        raise RequestError(report)
    return int(re.findall(r"\((\d+)\) data", report)[0]) / MEBIBYTE / LOAD_SECONDS


def stall(site: Site, stack: ExitStack) -> None:
    """Leaves clients that have read only the start of a download."""
    host, port = site.address.split(":")
    for _ in range(STALLED_CLIENTS):
        client = stack.enter_context(socket.create_connection((host, int(port)), timeout=60))
        client.sendall(f"GET /?bytes={DOWNLOAD} HTTP/1.1\r\nhost: {site.host}\r\n\r\n".encode())
        client.recv(1)
    # For the buffers to fill.
    time.sleep(5)


def queue_uploads(site: Site) -> None:
    """The app takes none of them in this time."""
    with tempfile.NamedTemporaryFile() as body:
        body.truncate(UPLOAD)
        h2load(site, "/?sleep=20000", f"-n{UPLOADS}", "-c20", f"-m{UPLOADS // 20}", "-T10", "-d", body.name)


def bodies(bench: Bench) -> list[Figure]:
    """Downloads, and the proxy's memory with downloads that stall and uploads that wait. It works only on ebb."""
    site, limited = bench.deploy("bodies", ONE_POD), bench.deploy("limited", ONE_POD, concurrency=1)
    direct = Site(bench.address_of(site.get().pod), site.host)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    rounds = [
        (download_rate(site, "--h1"), download_rate(site), download_rate(direct, "--h1")) for _ in range(bench.runs)
    ]
    plain, multiplexed, bare = zip(*rounds, strict=True)
    before = private_kib(PROXY)
    with ExitStack() as stack:
        stalled = growth_mib(lambda: stall(site, stack))
    time.sleep(RELEASE_WAIT_SECONDS)
    queued = growth_mib(lambda: queue_uploads(limited))
    time.sleep(RELEASE_WAIT_SECONDS)
    return [
        Figure("downloads of 50 MiB", "MiB/s", plain, Reference("direct", bare)),
        Figure("the same to h2c clients", "MiB/s", multiplexed, Reference("direct", bare)),
        Figure("memory for a client that has stopped reading", "KiB", [stalled * 1024 / STALLED_CLIENTS]),
        Figure(f"memory added by {UPLOADS:,} waiting uploads of 512 KiB", "MiB", [queued]),
        Figure(f"still held {RELEASE_WAIT_SECONDS} s after both", "MiB", [(private_kib(PROXY) - before) / 1024]),
    ]

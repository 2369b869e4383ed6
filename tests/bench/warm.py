"""The scenarios for the request path, with a pod that is already running."""

import http.client
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import idle
from bench import Bench
from figures import Figure, Reference
from nginx import WORKERS, start_nginx
from processes import private_kib, processor_us
from traffic import LOAD_SECONDS, Load, Site

ONE_POD = {"min-scale": "1", "max-scale": "1"}
PROXY = "/ebb proxy"
RELEASE_WAIT_SECONDS = 12
GIBIBYTE, MEBIBYTE = 1 << 30, 1 << 20


def warm(bench: Bench) -> list[Figure]:
    """Throughput and latency of one ready pod: through the platform, through nginx, and directly."""
    site, limited = bench.deploy("warm", ONE_POD), bench.deploy("limited", ONE_POD, concurrency=8)
    direct = Site(bench.address_of(site.get().pod), site.host)
    nginx = start_nginx(bench, direct, "nginx-warm")

    def busy(site: Site, command: str) -> tuple[Load, float]:
        before = processor_us(command)
        load = site.load(32)
        return load, (processor_us(command) - before) / (load.per_second * LOAD_SECONDS)

    rounds = [
        (busy(site, PROXY), busy(nginx, WORKERS), busy(direct, "/sleeper"), limited.load(32), site.load_h2c())
        for _ in range(bench.runs)
    ]
    by_ebb, by_nginx, bare, queued, multiplexed = zip(*rounds, strict=True)
    single = [[one.load(1).median_us for one in (site, nginx, direct)] for _ in range(bench.runs)]
    rate, rate_nginx, rate_direct = ([load.per_second for load, _ in tries] for tries in (by_ebb, by_nginx, bare))
    tail, tail_nginx = ([load.p99_us for load, _ in tries] for tries in (by_ebb, by_nginx))
    cost, cost_nginx = ([time for _, time in tries] for tries in (by_ebb, by_nginx))
    added, added_nginx = ([medians[which] - medians[2] for medians in single] for which in (0, 1))
    return [
        Figure("throughput, 32 connections", "req/s", rate, Reference("direct", rate_direct)),
        Figure("the same", "req/s", rate, Reference("nginx", rate_nginx)),
        Figure("99th percentile, 32 connections", "µs", tail, Reference("nginx", tail_nginx)),
        Figure("processor time for a request", "µs", cost, Reference("nginx", cost_nginx)),
        Figure("added median latency, 1 connection", "µs", added, Reference("nginx", added_nginx)),
        Figure("throughput with 8 slots", "req/s", [load.per_second for load in queued], Reference("no limit", rate)),
        Figure("throughput from h2c clients", "req/s", multiplexed, Reference("HTTP/1.1", rate)),
    ]


def growth_mib(action: Callable[[], object]) -> float:
    """The most by which the proxy's memory grows during `action`."""
    before = peak = private_kib(PROXY)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(action)
        while not running.done():
            time.sleep(0.1)
            peak = max(peak, private_kib(PROXY))
        running.result()
    return (peak - before) / 1024


def strain(bench: Bench) -> list[Figure]:
    """The proxy's memory with a 1 GiB body each way and for idle connections, beside nginx's. It works only on ebb."""
    site = bench.deploy("strain", ONE_POD)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    def exchange(connection: http.client.HTTPConnection, size: int) -> None:
        body = (bytes(MEBIBYTE) for _ in range(size // MEBIBYTE))
        connection.request("POST", f"/?bytes={size}", body, {"Host": site.host, "content-length": str(size)})
        response = connection.getresponse()
        if (response.status, sum(map(len, iter(lambda: response.read(MEBIBYTE), b"")))) != (200, size):
            raise RuntimeError(f"{size} bytes did not come back")

    def idle_kib(site: Site, command: str, stack: ExitStack) -> list[float]:
        # The first kind stays open, or the second would reuse its memory.
        return [idle.kib_for_each(kind, site, command, stack) for kind in (idle.kept_alive, idle.silent)]

    # nginx allocates a part of each connection when it starts, and that part is not counted.
    nginx = start_nginx(bench, Site(bench.address_of(site.get().pod), site.host), "nginx-strain")
    # This comes first, so that the kernel forgets the tries that nginx's node port refused. A connection from the same
    # source port would be refused too.
    alone = [site.load(32).per_second for _ in range(bench.runs)]
    with ExitStack() as stack:
        used_nginx, silent_nginx = idle_kib(nginx, WORKERS, stack)
    before = private_kib(PROXY)
    with closing(http.client.HTTPConnection(site.address, timeout=120)) as connection:
        large = growth_mib(lambda: exchange(connection, GIBIBYTE))
    with ExitStack() as stack:
        used, silent = idle_kib(site, PROXY, stack)
        beside = [site.load(32).per_second for _ in range(bench.runs)]
    time.sleep(RELEASE_WAIT_SECONDS)
    kept = (private_kib(PROXY) - before) / 1024
    count = 2 * idle.CONNECTIONS_OF_A_KIND
    return [
        Figure("memory added by a 1 GiB body each way", "MiB", [large]),
        Figure("an idle connection that has carried a request", "KiB", [used], Reference("nginx", [used_nginx])),
        Figure("an idle connection that has sent nothing", "KiB", [silent], Reference("nginx", [silent_nginx])),
        Figure(f"throughput beside {count:,} of them", "req/s", beside, Reference("before", alone)),
        Figure(f"still held {RELEASE_WAIT_SECONDS} s after they close", "MiB", [kept]),
    ]

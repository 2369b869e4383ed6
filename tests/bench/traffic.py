"""Requests to the app of sleeper.rs: one at a time, or as fast as wrk can send them."""

import http.client
import re
import subprocess
from dataclasses import dataclass

LOAD_SECONDS = 3
MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6}


class RequestError(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    pod: str
    revision: str
    listening_ms: int
    peak_in_flight: int


@dataclass(frozen=True)
class Load:
    per_second: float
    median_us: float
    p99_us: float


@dataclass(frozen=True)
class Site:
    address: str
    host: str

    def get(self, sleep_ms: int = 0, compute_us: int = 0) -> Answer:
        compute = f"&compute={compute_us}" if compute_us else ""
        connection = http.client.HTTPConnection(self.address, timeout=120)
        try:
            connection.request("GET", f"/?sleep={sleep_ms}{compute}", headers={"Host": self.host})
            response = connection.getresponse()
            body = response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise RequestError(f"{self.host}: {error!r}") from error
        finally:
            connection.close()
        if response.status != 200:
            raise RequestError(f"{self.host} answered {response.status}: {body}")
        pod, revision, listening, peak = body.split()
        return Answer(pod, revision, int(listening), int(peak))

    def try_get(self, sleep_ms: int = 0) -> Answer | None:
        try:
            return self.get(sleep_ms)
        except RequestError:
            return None

    def load(self, connections: int, seconds: int = LOAD_SECONDS) -> Load:
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--latency", "-H", f"Host: {self.host}"]
        report = subprocess.check_output([*command, f"http://{self.address}/"], text=True)
        # Errors are quick, and would flatter the rate.
        if "Non-2xx" in report or "Socket errors" in report:
            raise RequestError(report)
        median, p99 = (float(n) * MICROSECONDS[unit] for n, unit in re.findall(r" (?:50|99)%\s+([\d.]+)(\w+)", report))
        return Load(float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0]), median, p99)

    def load_h2c(self) -> float:
        """Requests a second, with 32 at once on two connections."""
        return h2load("-c2", "-m16", f"-D{LOAD_SECONDS}", "-H", f":authority: {self.host}", f"http://{self.address}/")


def h2load(*arguments: str) -> float:
    """Requests a second, if none failed."""
    report = subprocess.check_output(["h2load", *arguments], text=True)
    if " 0 failed, 0 errored" not in report:
        raise RequestError(report)
    return float(re.findall(r"([\d.]+) req/s", report)[0])

"""Waiting, and taking the time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def now_ms() -> float:
    """Wall-clock time, because the app reports when it began to listen on the same clock."""
    return time.time() * 1000


def until(what: str, check: Callable[[], T | None], every: float = 0.02, limit: float = 240) -> T:
    """Ask every `every` seconds until the answer is true, and return it."""
    deadline = time.monotonic() + limit
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {limit} s until {what}")
        time.sleep(every)
    return result


def stagger(run: int, runs: int) -> None:
    """Spread tries over the kubelet's one-second cycle, to which they otherwise lock."""
    time.sleep(1 + run / runs)

"""Write an ebb scaling policy in Python.

`policy.py` defines a class `Policy` that derives from `BasePolicy`. Each call runs in a fresh instance with no network,
files or environment, so import modules at the top of a file, and keep what must last in `Decision.state`.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

_PREFIX = "autoscaling.ebb.dev/"
_KNATIVE_PREFIX = "autoscaling.knative.dev/"

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)")

T = TypeVar("T")


@dataclass
class Query:
    """A Prometheus expression that yields one number, for one of the operator's endpoints."""

    name: str
    expression: str
    endpoint: str = "default"


@dataclass
class Needs:
    """What `decide` needs to see: at most 3600 seconds of history, and at most 8 queries."""

    history_seconds: int = 0
    queries: list[Query] = field(default_factory=list)


@dataclass
class Sample:
    """The load during one second."""

    concurrency: float
    """The average number of requests that were running or queued."""
    requests: float = 0
    """The number that arrived."""


@dataclass
class Pods:
    """A revision's pods. `desired` is the count that the host last asked for."""

    ready: int = 0
    starting: int = 0
    desired: int = 0
    startup_ms: int | None = None
    """How long the latest took to become ready."""


@dataclass
class Bounds:
    """The limits that the host puts on any count."""

    min: int = 0
    max: int | None = None


@dataclass
class Observation:
    """Everything that a decision may depend on. The defaults, for tests, are an idle revision at zero."""

    now_ms: int = 0
    """Milliseconds since the Unix epoch."""
    history: list[Sample] = field(default_factory=list)
    """One sample a second, oldest first. Shorter than asked for while the host has not watched for that long."""
    in_flight: int = 0
    queued: int = 0
    pods: Pods = field(default_factory=Pods)
    bounds: Bounds = field(default_factory=Bounds)
    reachable: bool = True
    """False once no Route sends traffic to the revision."""
    metrics: dict[str, float] = field(default_factory=dict)
    """By the query's name. One is missing before its first result, and while it fails."""
    state: bytes = b""
    """The `state` of the last decision."""


@dataclass
class Horizontal:
    """A Kubernetes HorizontalPodAutoscaler to hand the revision to."""

    metric: str
    """`cpu`, `memory`, or the name of a per-pod custom metric."""
    target: float | None = None
    """Percent of the request for `cpu`, MiB for `memory`, otherwise the average for each pod."""
    stabilization_seconds: int | None = None


@dataclass
class Decision:
    """How many pods to run, and why."""

    pods: int | Horizontal
    reason: str
    state: bytes = b""
    """Passed to the next call for this revision. At most 64 KiB."""
    wake: Literal["tick", "idle"] | float = "tick"
    """When to be called next: in two seconds, not until something happens, or at a time like `now_ms`."""

    def __post_init__(self) -> None:
        if not (isinstance(self.pods, Horizontal) or (isinstance(self.pods, int) and self.pods >= 0)):
            raise ValueError(f"pods must be a whole number of at least 0, not {self.pods!r}")
        if not isinstance(self.state, bytes | bytearray):
            raise TypeError(f"state must be bytes, not {type(self.state).__name__}")
        if self.wake not in ("tick", "idle") and not (isinstance(self.wake, int | float) and 0 <= self.wake < 2**63):
            raise ValueError(f'wake must be "tick", "idle" or a time in milliseconds, not {self.wake!r}')


class Refusal(Exception):
    """Raised by `decide` to say why it cannot. The default policy then decides."""


class Parameters:
    """A policy's parameters, by their names without a prefix.

    The value of NAME is the annotation `autoscaling.ebb.dev/NAME`, or else `autoscaling.knative.dev/NAME`, or else the
    key NAME in the configuration of the policy's Plugin. A reader gives its default for a value that is unset or wrong,
    and in the second case records a fault. For a test: `Parameters({"spare": "2"})`.
    """

    def __init__(
        self,
        annotations: Mapping[str, str] | None = None,
        configuration: Mapping[str, str] | None = None,
        container_concurrency: int = 0,
    ) -> None:
        given = {key if "/" in key else _PREFIX + key: value for key, value in (annotations or {}).items()}
        self._values = {**(configuration or {}), **given}
        self._annotations = list(given)
        self._read: list[str] = []
        self._faults: list[tuple[str, str]] = []
        self.container_concurrency = container_concurrency
        """The most requests that one pod takes at once; 0 for no limit."""

    def text(self, name: str, default: str = "") -> str:
        """Read any text."""
        return self.parse(name, default, str, "text")

    def number(self, name: str, default: float, low: float = -math.inf, high: float = math.inf) -> float:
        """Read a number from `low` to `high`."""
        return self.parse(name, default, lambda text: _within(float(text), low, high), "a number" + _words(low, high))

    def integer(self, name: str, default: int, low: float = -math.inf, high: float = math.inf) -> int:
        """Read a whole number from `low` to `high`."""
        expected = "a whole number" + _words(low, high)
        return self.parse(name, default, lambda text: int(_within(int(text), low, high)), expected)

    def duration(self, name: str, default: float) -> float:
        """Read a duration such as `90s` or `1h30m`, in seconds."""
        return self.parse(name, default, _seconds, "a duration such as 90s or 1h30m")

    def parse(self, name: str, default: T, parser: Callable[[str], T], expected: str) -> T:
        """Read a value with a parser that raises `ValueError` for one that is not what `expected` describes."""
        self._read.append(name)
        if (key := self._key(name)) is None:
            return default
        try:
            return parser(self._values[key].strip())
        except (ValueError, OverflowError):
            self.refuse(name, f'must be {expected}, not "{self._values[key][:64]}"')
            return default

    def refuse(self, name: str, message: str) -> None:
        """Record a fault, such as that a parameter is missing or contradicts another."""
        self._faults.append((self._key(name) or _PREFIX + name, message))

    def faults(self) -> list[tuple[str, str]]:
        """Give the key and message of each wrong value, and of each name that was not read."""
        names = [key.removeprefix(_PREFIX) for key in self._annotations if key.startswith(_PREFIX)]
        # The host gives a twin under Knative's prefix to each name that its fallback policy reads.
        unknown = [name for name in names if name not in self._read and _KNATIVE_PREFIX + name not in self._values]
        message = "is not a parameter of this policy" + (f", which has {', '.join(self._read)}" if self._read else "")
        return self._faults + [(_PREFIX + name, message) for name in unknown]

    def _key(self, name: str) -> str | None:
        return next((key for key in (_PREFIX + name, _KNATIVE_PREFIX + name, name) if key in self._values), None)


class BasePolicy(ABC):
    """Decides how many pods a revision should have. An instance lasts for one call."""

    def __init__(self, parameters: Parameters) -> None:  # noqa: B027
        """Read the parameters. A value that is wrong, or a name that this does not read, is refused at apply."""

    def needs(self) -> Needs:
        """Say what `decide` needs to see. By default that is no history and no outside metric."""
        return Needs()

    @abstractmethod
    def decide(self, observation: Observation) -> Decision:
        """Decide. Calls come at irregular times, so measure time by `observation.now_ms`."""


def _seconds(text: str) -> float:
    if text != "0" and (not text or _SPAN.sub("", text)):
        raise ValueError(text)
    return sum(float(number) * _UNITS[unit] for number, unit in _SPAN.findall(text))


def _within(number: float, low: float, high: float) -> float:
    if not (math.isfinite(number) and low <= number <= high):
        raise ValueError(number)
    return number


def _words(low: float, high: float) -> str:
    sides = [f" of {side} {limit:g}" for side, limit in (("at least", low), ("at most", high)) if math.isfinite(limit)]
    return " and".join(sides)

"""Write an ebb scaling policy in Python.

`policy.py` defines a class `Policy` that derives from `BasePolicy`. Each call runs in a fresh instance with no network,
files or environment, so import modules at the top of a file, and keep what must last in `Decision.state`.
"""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

_PREFIX = "autoscaling.ebb.dev/"
_KNATIVE_PREFIX = "autoscaling.knative.dev/"

_NANOSECONDS = {"ns": 1, "us": 1e3, "\u00b5s": 1e3, "\u03bcs": 1e3, "ms": 1e6, "s": 1e9, "m": 6e10, "h": 3.6e12}
_SPAN = re.compile(rf"(\d+\.?\d*|\.\d+)({'|'.join(_NANOSECONDS)})", re.ASCII)

T = TypeVar("T")
_Number = TypeVar("_Number", int, float)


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
class Identity:
    """Which revision is being scaled."""

    name: str = ""
    namespace: str = ""
    service: str | None = None
    """`None` if the revision's Configuration belongs to no Service."""
    labels: dict[str, str] = field(default_factory=dict)


@dataclass
class Bucket:
    """Requests whose times are all within 4% of `ms`."""

    ms: float
    count: int


@dataclass
class Distribution:
    """How long some requests took."""

    buckets: list[Bucket] = field(default_factory=list)
    """Shortest first. None is empty."""
    mean_ms: float = 0
    """Exact; 0 if there are no requests."""

    @staticmethod
    def of(times_ms: Sequence[float]) -> "Distribution":
        """Make the distribution of these times, for a test."""
        buckets = [Bucket(*bucket) for bucket in sorted(Counter(times_ms).items())]
        return Distribution(buckets, sum(times_ms) / max(len(times_ms), 1))

    def count(self) -> int:
        """Give the number of requests."""
        return sum(bucket.count for bucket in self.buckets)

    def percentile_ms(self, percent: float) -> float | None:
        """Give the time that `percent` of the requests did not exceed, or `None` if there were none."""
        rank, seen = math.ceil(self.count() * percent / 100), 0
        for bucket in self.buckets:
            seen += bucket.count
            if seen >= rank:
                return bucket.ms
        return None


@dataclass
class Statuses:
    """Counts of requests by the class of their status, whether the app or the proxy gave it."""

    informational: int = 0
    success: int = 0
    redirection: int = 0
    client_error: int = 0
    server_error: int = 0
    abandoned: int = 0
    """The client left before there was a status."""


@dataclass
class Responses:
    """The requests that have ended lately."""

    seconds: int = 0
    """The time that this covers. Less than was asked for while the host has not measured for that long."""
    queue: Distribution = field(default_factory=Distribution)
    """The wait for a pod, which is 0 for a request that found a free one."""
    app: Distribution = field(default_factory=Distribution)
    """From a request's leaving the queue to the end of its response. One that reached no pod is left out."""
    total: Distribution = field(default_factory=Distribution)
    """The two together, for each request."""
    statuses: Statuses = field(default_factory=Statuses)

    @staticmethod
    def of(seconds: int, times_ms: Sequence[tuple[float, float]]) -> "Responses":
        """Make successful requests, each with its milliseconds in the queue and in the app, for a test."""
        return Responses(
            seconds,
            queue=Distribution.of([queue for queue, _ in times_ms]),
            app=Distribution.of([app for _, app in times_ms]),
            total=Distribution.of([queue + app for queue, app in times_ms]),
            statuses=Statuses(success=len(times_ms)),
        )


@dataclass
class PodUsage:
    """What the app's containers in one ready pod use."""

    name: str
    cpu_cores: float = 0
    """Averaged over the time between two measurements."""
    memory_bytes: int = 0
    """The working set."""
    age_ms: int = 0
    """How long ago this was measured."""


@dataclass
class Usage:
    """What the app's containers in each pod reserve, and what they use."""

    pods: list[PodUsage] = field(default_factory=list)
    """A pod is missing until it has been measured."""
    cpu_request_cores: float | None = None
    memory_request_bytes: int | None = None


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
    identity: Callable[[], Identity] = Identity
    """`identity()` reads the revision's name, namespace, Service and labels."""
    responses: Callable[[int], Responses] = lambda _seconds: Responses()
    """`responses(seconds)` reads the times and statuses of the requests that ended in the last 1 to 300 seconds.

    The host begins to measure when a policy first reads this. One call may ask for up to 8 different lengths.
    """
    usage: Callable[[], Usage] = Usage
    """`usage()` reads the processor time and memory of each ready pod. The host begins to measure at the first read."""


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
        return self.parse(name, default, lambda text: _within(float, text, low, high), "a number" + _words(low, high))

    def integer(self, name: str, default: int, low: float = -math.inf, high: float = math.inf) -> int:
        """Read a whole number from `low` to `high`."""
        expected = "a whole number" + _words(low, high)
        return self.parse(name, default, lambda text: _within(int, text, low, high), expected)

    def duration(self, name: str, default: float) -> float:
        """Read a duration such as `90s` or `1h30m`, in seconds."""
        return self.parse(name, default, _seconds, "a duration such as 90s or 1h30m")

    def parse(self, name: str, default: T, parser: Callable[[str], T], expected: str) -> T:
        """Read a value with a parser that raises `ValueError` for one that is not what `expected` describes."""
        self._read.append(name)
        if (key := self._key(name)) is None:
            return default
        text = self._values[key].strip()
        try:
            return parser(text)
        except (ValueError, OverflowError):
            self.refuse(name, f'must be {expected}, not "{text[:64]}"')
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
    """Read Go's notation, as Kubernetes has it, with its limit of about 292 years."""
    spans = re.sub("^[+-]", "", text)
    total = sum(round(float(number) * _NANOSECONDS[unit]) for number, unit in _SPAN.findall(spans))
    if (spans != "0" and (not spans or _SPAN.sub("", spans))) or total >= 2**63 or (total and text.startswith("-")):
        raise ValueError(text)
    return total / 1e9


def _within(kind: type[_Number], text: str, low: float, high: float) -> _Number:
    number = kind(text)
    # Python also reads `1_000`, and the digits of other scripts.
    if "_" in text or not (text.isascii() and math.isfinite(number) and low <= number <= high):
        raise ValueError(text)
    return number


def _words(low: float, high: float) -> str:
    sides = (("at least", low), ("at most", high))
    return " and".join(f" of {side} {limit:.15g}" for side, limit in sides if math.isfinite(limit))

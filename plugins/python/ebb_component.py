"""Joins `policy.py` to the bindings that componentize-py generates from the world `autoscaler`."""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import policy as wit
from wit_world.imports import revision
from wit_world.imports.types import Fault

import ebb_sdk
import policy

# Its first call imports a module, which only works while the component is being built.
time.strptime("", "")


@contextmanager
def _call() -> Iterator[None]:
    """End with a line that names an exception, which the host quotes, and lose nothing that was printed."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename not in (__file__, ebb_sdk.__file__, "<string>")]
        place = (own or frames)[-1]
        sys.stdout.flush()
        print(f"{error!r} at {os.path.basename(place.filename)}:{place.lineno}", file=sys.stderr, flush=True)
        os._exit(1)
    sys.stdout.flush()


def _parameters(settings: wit.Settings) -> ebb_sdk.Parameters:
    return ebb_sdk.Parameters(dict(settings.parameters), dict(settings.configuration), settings.container_concurrency)


def _identity() -> ebb_sdk.Identity:
    read = revision.read_identity()
    return ebb_sdk.Identity(read.name, read.namespace, read.service, dict(read.labels))


def _responses(seconds: int) -> ebb_sdk.Responses:
    # The bindings abort on any other value, and name no place.
    if not (isinstance(seconds, int) and 0 <= seconds < 2**32):
        raise ValueError(f"seconds must be a whole number from 1 to 300, not {seconds!r}")
    read = revision.read_responses(seconds)
    queue, app, total = (
        ebb_sdk.Distribution([ebb_sdk.Bucket(bucket.ms, bucket.count) for bucket in part.buckets], part.mean_ms)
        for part in (read.queue, read.app, read.total)
    )
    return ebb_sdk.Responses(read.seconds, queue, app, total, ebb_sdk.Statuses(**vars(read.statuses)))


def _usage() -> ebb_sdk.Usage:
    read = revision.read_usage()
    pods = [ebb_sdk.PodUsage(**vars(pod)) for pod in read.pods]
    return ebb_sdk.Usage(pods, read.cpu_request_cores, read.memory_request_bytes)


def _observation(given: wit.Observation) -> ebb_sdk.Observation:
    return ebb_sdk.Observation(
        now_ms=given.now_ms,
        history=[ebb_sdk.Sample(sample.concurrency, sample.requests) for sample in given.history],
        in_flight=given.in_flight,
        queued=given.queued,
        pods=ebb_sdk.Pods(**vars(given.pods)),
        bounds=ebb_sdk.Bounds(**vars(given.bounds)),
        reachable=given.reachable,
        metrics=dict(given.metrics),
        state=given.state,
        identity=_identity,
        responses=_responses,
        usage=_usage,
    )


def _decision(given: ebb_sdk.Decision) -> wit.Decision:
    if not isinstance(given, ebb_sdk.Decision):
        raise TypeError(f"decide must return a Decision, not {given!r}")
    scale: wit.Scale
    if isinstance(given.pods, ebb_sdk.Horizontal):
        scale = wit.Scale_Delegate(wit.Horizontal(**vars(given.pods)))
    else:
        scale = wit.Scale_Pods(min(given.pods, 2**32 - 1))
    wakes: dict[str, wit.Wake] = {"tick": wit.Wake_Tick(), "idle": wit.Wake_Idle()}
    wake = wakes[given.wake] if isinstance(given.wake, str) else wit.Wake_At(int(given.wake))
    return wit.Decision(scale, str(given.reason), bytes(given.state), wake)


class Policy(exports.Policy):
    def configure(self, settings: wit.Settings) -> wit.Needs:
        parameters = _parameters(settings)
        with _call():
            configured = policy.Policy(parameters)
            if not (faults := parameters.faults()):
                needs = configured.needs()
                return wit.Needs(needs.history_seconds, [wit.Query(**vars(query)) for query in needs.queries])
        raise Err([Fault(*fault) for fault in faults])

    def decide(self, observation: wit.Observation) -> wit.Decision:
        with _call():
            try:
                return _decision(policy.Policy(_parameters(observation.settings)).decide(_observation(observation)))
            except ebb_sdk.Refusal as refusal:
                cause = str(refusal)
        raise Err(cause)

"""Joins `policy.py` to the bindings that componentize-py generates from the world `autoscaler`."""

import operator
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import policy as wit
from wit_world.imports.types import Fault

import ebb_sdk
import policy


@contextmanager
def _call() -> Iterator[None]:
    """End with a line that names an exception, which the host quotes, and lose nothing that was printed."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        place = traceback.extract_tb(error.__traceback__)[-1]
        sys.stdout.flush()
        print(f"{error!r} at {os.path.basename(place.filename)}:{place.lineno}", file=sys.stderr, flush=True)
        os._exit(1)
    sys.stdout.flush()


def _parameters(settings: wit.Settings) -> ebb_sdk.Parameters:
    return ebb_sdk.Parameters(dict(settings.parameters), dict(settings.configuration), settings.container_concurrency)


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
    )


def _decision(given: ebb_sdk.Decision) -> wit.Decision:
    scale: wit.Scale
    wake: wit.Wake
    if isinstance(given.pods, ebb_sdk.Horizontal):
        scale = wit.Scale_Delegate(wit.Horizontal(**vars(given.pods)))
    elif not isinstance(given.pods, int) or given.pods < 0:
        raise ValueError(f"pods must be a whole number of at least 0, not {given.pods!r}")
    else:
        scale = wit.Scale_Pods(min(given.pods, 2**32 - 1))
    if isinstance(given.wake, str):
        wake = wit.Wake_Idle() if given.wake == "idle" else wit.Wake_Tick()
    else:
        wake = wit.Wake_At(operator.index(given.wake))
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

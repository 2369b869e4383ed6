import unittest

from ebb_sdk import Observation, Parameters, Responses, Sample
from policy import Policy


def pods_after(periods, app_ms):
    policy = Policy(Parameters({"p95": "500ms"}))
    observation = Observation(history=[Sample(20)], responses=lambda seconds: Responses.of(seconds, [(0, app_ms)]))
    for _ in range(periods):
        observation.now_ms += 10_000
        decision = policy.decide(observation)
        observation.state = decision.state
    return decision.pods


class PolicyTest(unittest.TestCase):
    def test_adds_pods_while_responses_are_slow_up_to_a_limit(self):
        self.assertEqual([pods_after(1, 900), pods_after(99, 900), pods_after(99, 100)], [13, 40, 1])

    def test_scales_from_and_to_zero(self):
        policy = Policy(Parameters())
        self.assertEqual([policy.decide(Observation(queued=queued)).pods for queued in (1, 0)], [1, 0])

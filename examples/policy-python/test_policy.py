import unittest

from ebb_sdk import Observation, Parameters, Sample
from policy import Policy


class PolicyTest(unittest.TestCase):
    def test_covers_the_peak_with_pods_to_spare(self):
        policy = Policy(Parameters({"per-pod": "5", "spare": "2"}))
        self.assertEqual(policy.decide(Observation(history=[Sample(11), Sample(1)])).pods, 5)
        self.assertEqual(policy.decide(Observation()).pods, 0)

    def test_refuses_a_wrong_value_and_a_typo(self):
        parameters = Parameters({"per-pod": "0", "spar": "2"})
        Policy(parameters)
        self.assertEqual([key.split("/")[1] for key, _ in parameters.faults()], ["per-pod", "spar"])

"""Shows what the SDK hands over, or does what the parameter `do` says. The files beside this one do the same."""

import random

from ebb_sdk import BasePolicy, Decision, Horizontal, Observation, Parameters, Refusal


class Policy(BasePolicy):
    def __init__(self, parameters: Parameters) -> None:
        self.do = parameters.text("do")

    def decide(self, observation: Observation) -> Decision:
        print("hello from the policy")
        if self.do == "fail":
            raise ValueError("out of luck")
        if self.do == "refuse":
            raise Refusal("not today")
        if self.do == "random":
            return Decision(1, str(random.random()))
        if self.do == "delegate":
            return Decision(Horizontal("cpu", 70, 60), "handed over", wake=observation.now_ms + 5000)
        identity, responses, usage = observation.identity(), observation.responses(60), observation.usage()
        words = [identity.name, identity.service, identity.labels["team"], responses.statuses.server_error]
        words += [responses.total.count(), usage.pods[0].memory_bytes, usage.memory_request_bytes]
        return Decision(int(observation.metrics["jobs"]), " ".join(map(str, words)), observation.state)

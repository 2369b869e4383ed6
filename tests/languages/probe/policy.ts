import { type Decision, type Observation, type Parameters, type Policy, Refusal } from "./ebb/sdk.js";

export default class Probe implements Policy {
  readonly action: string;

  constructor(parameters: Parameters) {
    this.action = parameters.text("do");
  }

  decide(observation: Observation): Decision {
    console.log("hello from the policy");
    if (this.action === "fail") throw new Error("out of luck");
    if (this.action === "refuse") throw new Refusal("not today");
    if (this.action === "random") return { pods: 1, reason: String(Math.random()) };
    if (this.action === "delegate") {
      const pods = { metric: "cpu", target: 70, stabilizationSeconds: 60 };
      return { pods, reason: "handed over", wake: observation.nowMs + 5000 };
    }
    const [identity, responses, usage] = [observation.identity(), observation.responses(60), observation.usage()];
    const words = [identity.name, identity.service, identity.labels.get("team"), responses.statuses.serverError];
    words.push(responses.total.count(), usage.pods[0]?.memoryBytes, usage.memoryRequestBytes);
    return { pods: observation.metrics.get("jobs") ?? 0, reason: words.join(" "), state: observation.state };
  }
}

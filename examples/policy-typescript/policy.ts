/** A scaling policy: enough pods for the recent peak of load, and some to spare. */

import type { Decision, Needs, Observation, Parameters, Policy } from "./ebb/sdk.js";

export default class Headroom implements Policy {
  readonly perPod: number;
  readonly spare: number;

  constructor(parameters: Parameters) {
    this.perPod = parameters.number("per-pod", 10, { min: 0.1 });
    this.spare = parameters.integer("spare", 1, { min: 0, max: 100 });
  }

  needs(): Needs {
    return { historySeconds: 30 };
  }

  decide(observation: Observation): Decision {
    const now = observation.inFlight + observation.queued;
    const peak = Math.max(now, ...observation.history.map((sample) => sample.concurrency));
    if (peak === 0) return { pods: 0, reason: "no requests", wake: "idle" };
    const pods = Math.ceil(peak / this.perPod) + this.spare;
    return { pods, reason: `a peak of ${peak.toFixed(1)} requests, and ${this.spare} to spare` };
  }
}

/** A scaling policy: learns how many requests a pod can take at once while the 95th percentile keeps its target. */

import type { Decision, Needs, Observation, Parameters, Policy } from "./ebb/sdk.js";

/** The seconds between two adjustments, and over which the responses and the load are averaged. */
const PERIOD = 10;

export default class Latency implements Policy {
  /** The target, less a margin. */
  readonly aimMs: number;
  /** How long pods stay after the load that needed them. */
  readonly holdSeconds: number;
  readonly mostPerPod: number;

  constructor(parameters: Parameters) {
    this.aimMs = parameters.durationMs("p95", 500) * (1 - parameters.number("margin", 0.05, { min: 0, max: 0.9 }));
    this.holdSeconds = parameters.durationMs("hold", 30_000) / 1000;
    if (this.holdSeconds < 10 || this.holdSeconds > 3600) parameters.refuse("hold", "must be from 10s to 1h");
    this.mostPerPod = parameters.containerConcurrency || Infinity;
  }

  needs(): Needs {
    return { historySeconds: Math.floor(this.holdSeconds) };
  }

  decide(observation: Observation): Decision {
    const [version, ...saved] = new TextDecoder().decode(observation.state).split(" ").map(Number);
    let [perPod = 2, adjustedMs = 0] = version === 1 ? saved : [];
    const loads = observation.history.map((sample) => sample.concurrency);
    const span = Math.min(loads.length, PERIOD);
    // The last few sums are of fewer seconds, and so never the highest.
    const sums = loads.map((_, start) => loads.slice(start, start + span).reduce((sum, load) => sum + load));
    const peak = Math.max(0, ...sums.map((sum) => sum / span));
    const p95Ms = observation.responses(PERIOD).total.percentileMs(95);
    if (p95Ms !== undefined && observation.nowMs - adjustedMs >= PERIOD * 1000) {
      adjustedMs = observation.nowMs;
      if (p95Ms > this.aimMs) perPod *= 0.8;
      else if (perPod < peak) perPod *= 1.05;
    }
    // The lower limit bounds the cost of an app that is too slow however many pods it has.
    perPod = Math.min(Math.max(perPod, 0.5), this.mostPerPod);
    const state = new TextEncoder().encode(`1 ${perPod} ${adjustedMs}`);
    if (peak === 0 && observation.inFlight + observation.queued === 0) {
      return { pods: 0, reason: "no requests", state, wake: "idle" };
    }
    const seen = p95Ms === undefined ? "not known yet" : `${Math.ceil(p95Ms)} ms`;
    const reason = `p95 is ${seen}; a peak of ${Math.ceil(peak)} requests, ${perPod.toFixed(2)} for each pod`;
    return { pods: Math.max(Math.ceil(peak / perPod), 1), reason, state };
  }
}

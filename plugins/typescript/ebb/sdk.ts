/**
 * Write an ebb scaling policy in TypeScript.
 *
 * The default export of `policy.ts` is a class that implements `Policy`. Each call runs in a fresh instance with no
 * network, files or environment, so keep what must last in `Decision.state`.
 */

import { type Identity, Responses, type Usage } from "./revision.js";

export * from "./parameters.js";
export * from "./revision.js";

/**
 * Decides how many pods a revision should have. An instance lasts for one call.
 *
 * The constructor takes `Parameters`. A value that is wrong, or a name that it does not read, is refused at apply.
 */
export interface Policy {
  /** What `decide` needs to see. By default that is no history and no outside metric. */
  needs?(): Needs;
  /** Calls come at irregular times, so measure time by `observation.nowMs`. */
  decide(observation: Observation): Decision;
}

export interface Needs {
  /** At most 3600. */
  historySeconds?: number;
  /** At most 8. */
  queries?: Query[];
}

/** A Prometheus expression that yields one number, for one of the operator's endpoints. */
export interface Query {
  name: string;
  expression: string;
  /** By default, `default`. */
  endpoint?: string;
}

/** The load during one second. */
export interface Sample {
  /** The average number of requests that were running or queued. */
  concurrency: number;
  /** The number that arrived. */
  requests: number;
}

export interface Pods {
  ready: number;
  starting: number;
  /** The count that the host last asked for. */
  desired: number;
  /** How long the latest took to become ready. */
  startupMs?: number;
}

/** Everything that a decision may depend on. */
export interface Observation {
  /** Milliseconds since the Unix epoch. */
  nowMs: number;
  /** One sample a second, oldest first. Shorter than asked for while the host has not watched for that long. */
  history: Sample[];
  inFlight: number;
  queued: number;
  pods: Pods;
  /** The limits that the host puts on any count. */
  bounds: { min: number; max?: number };
  /** False once no Route sends traffic to the revision. */
  reachable: boolean;
  /** By the query's name. One is missing before its first result, and while it fails. */
  metrics: Map<string, number>;
  /** The `state` of the last decision. */
  state: Uint8Array;
  /** The revision's name, namespace, Service and labels. */
  identity(): Identity;
  /**
   * The times and statuses of the requests that ended in the last 1 to 300 `seconds`.
   *
   * The host begins to measure when a policy first reads this. One call may ask for up to 8 different lengths.
   */
  responses(seconds: number): Responses;
  /** The processor time and memory that each ready pod uses. The host begins to measure at the first read. */
  usage(): Usage;
}

export const Observation = {
  /** An idle revision at zero, but for what is given. For unit tests. */
  of: (given: Partial<Observation> = {}): Observation => ({
    nowMs: 0,
    history: [],
    inFlight: 0,
    queued: 0,
    pods: { ready: 0, starting: 0, desired: 0 },
    bounds: { min: 0 },
    reachable: true,
    metrics: new Map(),
    state: new Uint8Array(),
    identity: () => ({ name: "", namespace: "", labels: new Map() }),
    responses: () => Responses.of(0, []),
    usage: () => ({ pods: [] }),
    ...given,
  }),
};

/** A Kubernetes HorizontalPodAutoscaler to hand the revision to. */
export interface Horizontal {
  /** `cpu`, `memory`, or the name of a per-pod custom metric. */
  metric: string;
  /** Percent of the request for `cpu`, MiB for `memory`, otherwise the average for each pod. */
  target?: number;
  stabilizationSeconds?: number;
}

/** How many pods to run, and why. */
export interface Decision {
  pods: number | Horizontal;
  reason: string;
  /** Passed to the next call for this revision. At most 64 KiB. */
  state?: Uint8Array;
  /** When to be called next: in two seconds (the default), not until something happens, or at a time like `nowMs`. */
  wake?: "tick" | "idle" | number;
}

/** Thrown by `decide` to say why it cannot. The default policy then decides. */
export class Refusal extends Error {}

/** Joins `policy.ts` to the world `autoscaler`, in the form that componentize-js gives to WIT's types. */

import { readIdentity, readResponses, readUsage } from "ebb:plugin/revision@0.1.0";
import { exit } from "wasi:cli/exit@0.2.10";
import UsersPolicy from "../policy.js";
import { type Decision, Distribution, type Observation, Parameters, type Policy, Refusal } from "./sdk.js";

interface WitSettings {
  parameters: [string, string][];
  configuration: [string, string][];
  containerConcurrency: number;
}

interface WitObservation extends Omit<Observation, "nowMs" | "metrics" | "identity" | "responses" | "usage"> {
  nowMs: bigint;
  settings: WitSettings;
  metrics: [string, number][];
}

/** The bindings return the `payload` of what is thrown as the error of a WIT `result`. */
class WitError extends Error {
  constructor(readonly payload: unknown) {
    super();
  }
}

const Configured: new (parameters: Parameters) => Policy = UsersPolicy;

export const policy = {
  configure: (settings: WitSettings) =>
    call(() => {
      const parameters = toParameters(settings);
      const configured = new Configured(parameters);
      if (parameters.faults().length) throw new WitError(parameters.faults());
      const { historySeconds = 0, queries = [] } = configured.needs?.() ?? {};
      return {
        historySeconds: whole("historySeconds", historySeconds),
        queries: queries.map((query) => ({ ...query, endpoint: query.endpoint ?? "default" })),
      };
    }),

  decide: (observation: WitObservation) =>
    call(() => {
      try {
        return fromDecision(new Configured(toParameters(observation.settings)).decide(toObservation(observation)));
      } catch (error) {
        throw error instanceof Refusal ? new WitError(error.message) : error;
      }
    }),
};

/** Ends with a line that names an exception and its place, which the host quotes. */
function call<T>(body: () => T): T {
  try {
    return body();
  } catch (error) {
    if (error instanceof WitError) throw error;
    const frames = [...((error instanceof Error && error.stack) || "").matchAll(/^(.*)@.*bundle\.js:(\d+):\d+$/gm)]
      .map(([, name, line]) => ({ name, place: ebbSourceLines()[Number(line) - 1] }))
      .filter(({ place }) => place && !place.startsWith("ebb/"));
    for (const { name, place } of frames.slice(0, 20)) console.error(`  in ${name || "a function"} at ${place}`);
    const own = frames.find(({ place }) => !place?.includes("node_modules/")) ?? frames[0];
    console.error(`${String(error).replaceAll("\n", " ")}${own ? ` at ${own.place}` : ""}`);
    return exit({ tag: "err" });
  }
}

function toParameters({ parameters, configuration, containerConcurrency }: WitSettings): Parameters {
  return new Parameters(Object.fromEntries(parameters), Object.fromEntries(configuration), containerConcurrency);
}

function toObservation({ settings: _, ...given }: WitObservation): Observation {
  return {
    ...given,
    nowMs: Number(given.nowMs),
    metrics: new Map(given.metrics),
    identity() {
      const identity = readIdentity();
      return { ...identity, labels: new Map(identity.labels) };
    },
    responses(seconds) {
      const read = readResponses(whole("seconds", seconds));
      const part = (name: "queue" | "app" | "total") => new Distribution(read[name].buckets, read[name].meanMs);
      return { ...read, queue: part("queue"), app: part("app"), total: part("total") };
    },
    usage() {
      const { pods, cpuRequestCores, memoryRequestBytes } = readUsage();
      return {
        pods: pods.map((pod) => ({ ...pod, memoryBytes: Number(pod.memoryBytes) })),
        cpuRequestCores,
        memoryRequestBytes: memoryRequestBytes === undefined ? undefined : Number(memoryRequestBytes),
      };
    },
  };
}

function fromDecision({ pods, reason, state = new Uint8Array(), wake = "tick" }: Decision) {
  if (typeof wake === "number" && !(wake >= 0 && wake < 2 ** 63)) {
    throw new RangeError(`wake must be "tick", "idle" or a time in milliseconds, not ${wake}`);
  }
  return {
    scale: typeof pods === "object" ? { tag: "delegate", val: pods } : { tag: "pods", val: whole("pods", pods) },
    reason,
    state,
    wake: typeof wake === "number" ? { tag: "at", val: BigInt(Math.floor(wake)) } : { tag: wake },
  };
}

/** The bindings would take NaN for 0, and -1 for four billion. */
function whole(name: string, number: number): number {
  if (Number.isInteger(number) && number >= 0) return Math.min(number, 2 ** 32 - 1);
  throw new RangeError(`${name} must be a whole number of at least 0, not ${number}`);
}

import assert from "node:assert/strict";
import { test } from "node:test";
import { type Decision, Observation, Parameters, Responses } from "./ebb/sdk.js";
import Latency from "./policy.js";

const policy = new Latency(new Parameters({ p95: "500ms" }));

function podsAfter(periods: number, appMs: number) {
  const history = [{ concurrency: 20, requests: 40 }];
  const observation = Observation.of({ history, responses: (seconds) => Responses.of(seconds, [[0, appMs]]) });
  let decision: Decision | undefined;
  for (let period = 1; period <= periods; period++) {
    decision = policy.decide({ ...observation, nowMs: period * 10_000, state: decision?.state ?? observation.state });
  }
  return decision?.pods;
}

test("adds pods while responses are slow, up to a limit", () => {
  assert.deepEqual([podsAfter(1, 900), podsAfter(99, 900), podsAfter(99, 100)], [13, 40, 1]);
});

test("scales from and to zero", () => {
  assert.equal(policy.decide(Observation.of({ queued: 1 })).pods, 1);
  assert.equal(policy.decide(Observation.of()).pods, 0);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { Observation, Parameters } from "./ebb/sdk.js";
import Headroom from "./policy.js";

test("covers the peak with pods to spare", () => {
  const policy = new Headroom(new Parameters({ "per-pod": "5", spare: "2" }));
  const history = [11, 1].map((concurrency) => ({ concurrency, requests: 0 }));
  assert.equal(policy.decide(Observation.of({ history })).pods, 5);
  assert.equal(policy.decide(Observation.of()).pods, 0);
});

test("refuses a wrong value and a typo", () => {
  const parameters = new Parameters({ "per-pod": "0", spar: "2" });
  new Headroom(parameters);
  const names = parameters.faults().map((fault) => fault.key.split("/")[1]);
  assert.deepEqual(names, ["per-pod", "spar"]);
});

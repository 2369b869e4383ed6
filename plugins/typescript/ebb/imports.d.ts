/** What the component imports, in the form that componentize-js gives to WIT's types. */

declare module "ebb:plugin/revision@0.1.0" {
  type Identity = import("./revision.js").Identity;
  type Statuses = import("./revision.js").Statuses;
  type Distribution = { buckets: import("./revision.js").Bucket[]; meanMs: number };

  export function readIdentity(): Omit<Identity, "labels"> & { labels: [string, string][] };
  export function readResponses(
    seconds: number,
  ): Record<"queue" | "app" | "total", Distribution> & { seconds: number; statuses: Statuses };
  export function readUsage(): {
    pods: { name: string; cpuCores: number; memoryBytes: bigint; ageMs: number }[];
    cpuRequestCores?: number;
    memoryRequestBytes?: bigint;
  };
}

declare module "wasi:cli/exit@0.2.10" {
  export function exit(status: { tag: "ok" | "err" }): never;
}

/** The source file and line of each line of the bundle. `build.mjs` defines it. */
declare function ebbSourceLines(): (string | null)[];

/** What a policy may read about its revision: its name, its responses, and its pods' use of processor and memory. */

export interface Identity {
  name: string;
  namespace: string;
  /** Absent if the revision's Configuration belongs to no Service. */
  service?: string;
  labels: Map<string, string>;
}

/** Requests that took about the same time. */
export interface Bucket {
  /** Within 4% of the time of each of them. */
  ms: number;
  count: number;
}

/** How long some requests took. */
export class Distribution {
  constructor(
    /** Shortest first. None is empty. */
    readonly buckets: Bucket[],
    /** Exact; 0 if there are no requests. */
    readonly meanMs: number,
  ) {}

  /** The distribution of these times. For unit tests. */
  static of(timesMs: number[]): Distribution {
    const counts = new Map<number, number>();
    for (const ms of timesMs.toSorted((a, b) => a - b)) counts.set(ms, (counts.get(ms) ?? 0) + 1);
    const buckets = Array.from(counts, ([ms, count]) => ({ ms, count }));
    return new Distribution(buckets, timesMs.reduce((sum, ms) => sum + ms, 0) / Math.max(timesMs.length, 1));
  }

  /** The number of requests. */
  count(): number {
    return this.buckets.reduce((sum, bucket) => sum + bucket.count, 0);
  }

  /** The time that `percent` of the requests did not exceed, or `undefined` if there were none. */
  percentileMs(percent: number): number | undefined {
    const rank = Math.ceil((this.count() * percent) / 100);
    let seen = 0;
    for (const bucket of this.buckets) {
      seen += bucket.count;
      if (seen >= rank) return bucket.ms;
    }
    return undefined;
  }
}

/** Counts of requests by the class of their status, whether the app or the proxy gave it. */
export interface Statuses {
  informational: number;
  success: number;
  redirection: number;
  clientError: number;
  serverError: number;
  /** The client left before there was a status. */
  abandoned: number;
}

/** The requests that have ended lately. */
export interface Responses {
  /** The time that this covers. Less than was asked for while the host has not measured for that long. */
  seconds: number;
  /** The wait for a pod, which is 0 for a request that found a free one. */
  queue: Distribution;
  /** From a request's leaving the queue to the end of its response. One that reached no pod is left out. */
  app: Distribution;
  /** The two together, for each request. */
  total: Distribution;
  statuses: Statuses;
}

export const Responses = {
  /** Successful requests over so many `seconds`. For unit tests. */
  of: (seconds: number, timesMs: [queue: number, app: number][]): Responses => ({
    seconds,
    queue: Distribution.of(timesMs.map(([queue]) => queue)),
    app: Distribution.of(timesMs.map(([, app]) => app)),
    total: Distribution.of(timesMs.map(([queue, app]) => queue + app)),
    statuses: {
      informational: 0,
      success: timesMs.length,
      redirection: 0,
      clientError: 0,
      serverError: 0,
      abandoned: 0,
    },
  }),
};

/** What the app's containers in one ready pod use. */
export interface PodUsage {
  name: string;
  /** Averaged over the time between two measurements. */
  cpuCores: number;
  /** The working set. */
  memoryBytes: number;
  /** How long ago this was measured. */
  ageMs: number;
}

/** What the app's containers in each pod reserve, and what they use. */
export interface Usage {
  /** A pod is missing until it has been measured. */
  pods: PodUsage[];
  cpuRequestCores?: number;
  memoryRequestBytes?: number;
}

/** Reads a policy's parameters, and finds the wrong and the misspelt. */

const PREFIX = "autoscaling.ebb.dev/";
const KNATIVE_PREFIX = "autoscaling.knative.dev/";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const INTEGER = /^[+-]?\d+$/;
const SPAN = /(\d+\.?\d*|\.\d+)(ns|[uµμ]s|ms|s|m|h)/g;
const NANOSECONDS: Record<string, number> = { ns: 1, us: 1e3, µs: 1e3, μs: 1e3, ms: 1e6, s: 1e9, m: 6e10, h: 3.6e12 };

/** A setting that the policy refuses. */
export interface Fault {
  key: string;
  message: string;
}

/** The least and the greatest number that is allowed. */
export interface Range {
  min?: number;
  max?: number;
}

/**
 * A policy's parameters, by their names without a prefix.
 *
 * The value of NAME is the annotation `autoscaling.ebb.dev/NAME`, or else `autoscaling.knative.dev/NAME`, or else the
 * key NAME in the configuration of the policy's Plugin. A reader gives its fallback for a value that is unset or wrong,
 * and in the second case records a fault. For a test: `new Parameters({ spare: "2" })`.
 */
export class Parameters {
  readonly #values: Map<string, string>;
  readonly #annotations: string[];
  readonly #read: string[] = [];
  readonly #faults: Fault[] = [];

  constructor(
    annotations: Record<string, string> = {},
    configuration: Record<string, string> = {},
    /** The most requests that one pod takes at once; 0 for no limit. */
    readonly containerConcurrency = 0,
  ) {
    const given = Object.entries(annotations).map(
      ([key, text]) => [key.includes("/") ? key : PREFIX + key, text] as const,
    );
    this.#values = new Map([...Object.entries(configuration), ...given]);
    this.#annotations = given.map(([key]) => key);
  }

  /** Reads any text. */
  text(name: string, fallback = ""): string {
    return this.parse(name, fallback, (text) => text, "text");
  }

  number(name: string, fallback: number, range: Range = {}): number {
    return this.parse(name, fallback, (text) => within(text, NUMBER, range), `a number${words(range)}`);
  }

  integer(name: string, fallback: number, range: Range = {}): number {
    return this.parse(name, fallback, (text) => within(text, INTEGER, range), `a whole number${words(range)}`);
  }

  /** Reads a duration such as `90s` or `1h30m`, in milliseconds. */
  durationMs(name: string, fallbackMs: number): number {
    return this.parse(name, fallbackMs, milliseconds, "a duration such as 90s or 1h30m");
  }

  /** Reads a value with a parser that returns `undefined` for one that is not what `expected` describes. */
  parse<T>(name: string, fallback: T, parser: (text: string) => T | undefined, expected: string): T {
    this.#read.push(name);
    const text = this.#values.get(this.#key(name))?.trim();
    if (text === undefined) return fallback;
    const value = parser(text);
    if (value !== undefined) return value;
    this.refuse(name, `must be ${expected}, not "${[...text].slice(0, 64).join("")}"`);
    return fallback;
  }

  /** Records a fault, such as that a parameter is missing or contradicts another. */
  refuse(name: string, message: string): void {
    this.#faults.push({ key: this.#key(name), message });
  }

  /** Each wrong value, and each name that was not read. */
  faults(): Fault[] {
    const names = this.#annotations.filter((key) => key.startsWith(PREFIX)).map((key) => key.slice(PREFIX.length));
    // The host gives a twin under Knative's prefix to each name that its fallback policy reads.
    const unknown = names.filter((name) => !this.#read.includes(name) && !this.#values.has(KNATIVE_PREFIX + name));
    const message = `is not a parameter of this policy${this.#read.length ? `, which has ${this.#read.join(", ")}` : ""}`;
    return [...this.#faults, ...unknown.map((name) => ({ key: PREFIX + name, message }))];
  }

  #key(name: string): string {
    return [PREFIX + name, KNATIVE_PREFIX + name, name].find((key) => this.#values.has(key)) ?? PREFIX + name;
  }
}

function within(text: string, form: RegExp, { min = -Infinity, max = Infinity }: Range): number | undefined {
  const number = Number(text);
  return form.test(text) && Number.isFinite(number) && min <= number && number <= max ? number : undefined;
}

function words({ min, max }: Range): string {
  const sides = [min !== undefined && ` of at least ${min}`, max !== undefined && ` of at most ${max}`];
  return sides.filter(Boolean).join(" and");
}

/** Go's notation, as Kubernetes has it, with its limit of about 292 years. */
function milliseconds(text: string): number | undefined {
  const spans = text.replace(/^[+-]/, "");
  if (spans !== "0" && (!spans || spans.replace(SPAN, ""))) return undefined;
  let total = 0;
  for (const [, number, unit = ""] of spans.matchAll(SPAN))
    total += Math.round(Number(number) * (NANOSECONDS[unit] ?? 0));
  return total < 2 ** 63 && !(total > 0 && text.startsWith("-")) ? total / 1e6 : undefined;
}

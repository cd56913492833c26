"use strict";
// What export/html.c writes. Times are nanoseconds after the whole second `origin`.

/**
 * @typedef {{since: number, until: number}} Period
 * @typedef {{tick: number, values: number[]}} Spans As in analysis/spans.h, five values each: the
 *   start minus the previous one's, length, amount, row and what.
 * @typedef {{names: string[], nodes: number[]}} Tree Two values a node: its number minus its
 *   parent's, and its name.
 * @typedef {{summary: string, running_ns: number, waiting_ns: number, throttled_ns: number,
 *   blocked_ns: number, unknown_ns: number, culprits: {text: string, ns: number}[],
 *   blocked: {stack: ?string, comm: string, waits_for: string, ns: number}[],
 *   stalls: {text: string, ns: number}[]}} Why
 * @typedef {Tree & {origin: number, range: Period, period: number, kind: number, stacks: Spans,
 *   heat?: Spans, cpu_names: string[], tasks: (?{name: string, pid: number, tid: number})[],
 *   traced: Period[], cpus: Spans, threads: Spans, wakeups: Spans, why: Why, notes: string[],
 *   gaps: Period[]}} Recording
 * @typedef {{since_ns: number, until_ns: number, samples: number, rate: number}} Side
 * @typedef {{name: string, verdict: string, cost: string, base_share: number, share: number,
 *   base_rate: number, rate: number}} Change
 * @typedef {Tree & {base: number[], current: number[], notes: string[], base_notes: string[],
 *   diff: {base: Side, current: Side, functions: Change[]}}} Comparison
 */

const MS = 1e6;
const SECOND = 1e9;

/** @param {string} base64 @returns {Promise<Recording | Comparison>} */
function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const gunzip = new (Reflect.get(window, "DecompressionStream"))("gzip");
  return new Response(new Blob([bytes]).stream().pipeThrough(gunzip)).json();
}

/**
 * Visits the part of each span that lies in the period.
 * @param {Spans} spans @param {Period} period
 * @param {(since: number, until: number, amount: number, row: number, what: number) => void} visit
 */
function eachSpan({values}, period, visit) {
  for (let i = 0, start = 0; i < values.length; i += 5) {
    start += values[i];
    if (start >= period.until) return;
    const length = values[i + 1];
    const since = Math.max(start, period.since);
    const until = Math.min(start + length, period.until);
    if (length ? since < until : start >= period.since) {
      const part = length ? (until - since) / length : 1;
      visit(since, until, values[i + 2] * part, values[i + 3], values[i + 4]);
    }
  }
}

/**
 * Spreads an amount over bins, from one fractional position to another.
 * @param {Float64Array} bins @param {number} from @param {number} to @param {number} amount
 */
function spread(bins, from, to, amount) {
  if (to <= from) bins[Math.floor(from)] += amount;
  for (let at = from; at < to; at = Math.floor(at) + 1)
    bins[Math.floor(at)] += amount * (Math.min(to, Math.floor(at) + 1) - at) / (to - from);
}

/** @param {number} ns */
function duration(ns) {
  /** @type {[number, string][]} */
  const units = [[3600 * SECOND, "h"], [60 * SECOND, "min"], [SECOND, "s"], [MS, "ms"], [1e3, "µs"]];
  const [size, unit] = units.find(([least]) => ns >= least) || [1, "ns"];
  return ns ? `${Number((ns / size).toPrecision(3))} ${unit}` : "0";
}

/** @param {number} part @param {number} whole */
function percent(part, whole, digits = 1) {
  return `${(whole ? 100 * part / whole : 0).toFixed(digits)}%`;
}

/** The digits of a second, with their point.
 * @param {number} ns @param {number} digits */
function fraction(ns, digits) {
  return digits ? "." + String(Math.round(ns) % SECOND).padStart(9, "0").slice(0, digits) : "";
}

/** Local time, as profctl writes it.
 * @param {number} origin @param {number} ns */
function dateAndTime(origin, ns, digits = 0) {
  const date = new Date(1000 * (origin + Math.floor(Math.round(ns) / SECOND)));
  const local = new Date(date.getTime() - 60000 * date.getTimezoneOffset());
  return local.toISOString().slice(0, 19).replace("T", " ") + fraction(ns, digits);
}

/** @param {number} origin @param {number} ns @param {number} step What it must tell apart. */
function clock(origin, ns, step) {
  return dateAndTime(origin, ns, step >= SECOND ? 0 : step >= MS ? 3 : 6).slice(11);
}

/** The least round duration that is no shorter.
 * @param {number} ns */
function roundStep(ns) {
  for (let decade = 1e3; decade <= SECOND; decade *= 10)
    for (const factor of [1, 2, 5]) if (factor * decade >= ns) return factor * decade;
  const seconds = [10, 15, 30, 60, 120, 300, 600, 1800].find((s) => s * SECOND >= ns);
  return SECOND * (seconds || 3600 * Math.ceil(ns / 3600 / SECOND));
}

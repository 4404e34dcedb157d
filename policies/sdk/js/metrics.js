// Sampled figures, by name. A figure that is missing is unknown, never zero.

import * as host from "kastellan:policy/metrics@1.0.0";
import { call, names, u64 } from "./host.js";

/** @typedef {{ subject: string, value: number, measured: boolean }} Reading */
/** @typedef {{ subject: string, startMs: number, stepMs: number, values: number[], measured: boolean }} Series */

/**
 * By subject.
 * @type {(metric: string) => Map<string, Reading>}
 */
export const latest = (metric) =>
  new Map(call(() => host.latest(metric)).map((reading) => [reading.subject, reading]));

/**
 * By subject, with NaN where there is no sample. No subjects means all of them.
 * @param {string} metric
 * @param {number} sinceMs
 * @param {Iterable<string>} [subjects]
 * @returns {Map<string, Series>}
 */
export function history(metric, sinceMs, subjects = []) {
  const found = call(() => host.history(metric, names(subjects), u64(Math.max(sinceMs, 0))));
  return new Map(
    found.map((it) => [
      it.subject,
      { ...it, startMs: Number(it.startMs), stepMs: Number(it.stepMs), values: [...it.values] },
    ]),
  );
}

/**
 * Each live broker's slowest recent answer to a probe. Needs the `throttle` grant.
 * @type {() => Map<number, number>}
 */
export const produceLatencyMs = () =>
  new Map(call(host.produceLatency).map(({ broker, ms }) => [broker, ms]));

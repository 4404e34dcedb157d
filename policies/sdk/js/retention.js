// Trims a topic. That deletes data for good, so it needs the `retention` grant.

import * as host from "kastellan:policy/retention@1.0.0";
import { call, known, u64 } from "./host.js";

/** @typedef {{ ms?: number, bytes?: number }} Limit `bytes` is for each partition. */

/** @type {(limit: Limit) => host.Limit} */
const lowerLimit = ({ ms, bytes }) => ({
  ms: ms === undefined ? undefined : u64(ms),
  bytes: bytes === undefined ? undefined : u64(bytes),
});

/**
 * Judges the change as `lower` would, and estimates the bytes that would go from one replica of each partition.
 * @type {(topic: string, limit: Limit) => number | undefined}
 */
export const estimate = (topic, limit) => known(call(() => host.estimate(topic, lowerLimit(limit))));

/**
 * Deletes the records that the limit does not keep and every group has read, and answers whether any went. On a
 * tiered topic it lowers the local retention instead, for `forMs` or until the run ends.
 * @type {(topic: string, limit: Limit, forMs: number) => boolean}
 */
export const lower = (topic, limit, forMs) => call(() => host.lower(topic, lowerLimit(limit), u64(forMs)));

/** @type {(topic: string) => void} */
export const restore = (topic) => call(() => host.restore(topic));

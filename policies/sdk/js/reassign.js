// Moves and reorders replicas, with the `reassign` grant. For a whole plan, `migrate` does all of this.

import * as host from "kastellan:policy/reassign@1.0.0";
import { call, id, lowerBrokers, lowerId, refusals } from "./host.js";

/** @import { PartitionId, Refusal, Target } from "./host.js" */

/** @type {(targets: Iterable<Target>) => host.Target[]} */
const lower = (targets) =>
  Array.from(targets, (it) => ({ partition: lowerId(it), replicas: lowerBrokers(it.replicas) }));

/**
 * Judges a whole plan against the grants and guardrails, and changes nothing.
 * @type {(targets: Iterable<Target>, options?: { resize?: boolean }) => Refusal[]}
 */
export const check = (targets, { resize = false } = {}) => refusals(() => host.check(lower(targets), resize));

/**
 * A change of order alone applies at once. The replication factor may change only with `resize`.
 * @type {(targets: Iterable<Target>, options?: { resize?: boolean }) => Refusal[]}
 */
export const start = (targets, { resize = false } = {}) => refusals(() => host.start(lower(targets), resize));

/**
 * Puts moves of this run back on their original replicas, in their original order.
 * @type {(partitions: Iterable<PartitionId>) => Refusal[]}
 */
export const cancel = (partitions) => refusals(() => host.cancel(Array.from(partitions, lowerId)));

/** @returns {{ partition: PartitionId, original: number[], target: number[], startedMs: number, cancelling: boolean }[]} */
export const inFlight = () =>
  host.inFlight().map((it) => ({
    ...it,
    original: [...it.original],
    target: [...it.target],
    startedMs: Number(it.startedMs),
  }));

/** @type {(partition: PartitionId, broker: number, dir: string) => void} */
export const setLogDir = (partition, broker, dir) =>
  call(() => host.setLogDir(lowerId(partition), id(broker), dir));

/**
 * Marks a broker so that it gets no replicas until an operator restores it.
 * @type {(broker: number) => void}
 */
export const cordon = (broker) => call(() => host.cordon(id(broker)));

/**
 * Marks a log directory so that no run puts a replica there until an operator restores its broker.
 * @type {(broker: number, dir: string) => void}
 */
export const removeLogDir = (broker, dir) => call(() => host.removeLogDir(id(broker), dir));

// Sets replication rates, with the `throttle` grant. The host undoes them when the run ends.

import * as host from "kastellan:policy/throttle@1.0.0";
import { call, id, known, lowerBrokers, u64 } from "./host.js";

/**
 * Limits what each of these brokers sends and receives for the run's moves.
 * @param {Iterable<[broker: number, bytesPerSec: number]>} rates
 * @param {string} reason
 */
export function set(rates, reason) {
  call(() =>
    host.set(
      Array.from(rates, ([broker, rate]) => ({ broker: id(broker), bytesPerSec: u64(rate) })),
      reason,
    ),
  );
}

/** @type {(brokers: Iterable<number>) => void} */
export const clear = (brokers) => call(() => host.clear(lowerBrokers(brokers)));

/** @type {() => Map<number, number>} */
export const rates = () => new Map(host.rates().map((rate) => [rate.broker, Number(rate.bytesPerSec)]));

/** @returns {{ minBytesPerSec?: number, maxBytesPerSec?: number }} */
export function operatorBounds() {
  const bounds = host.operatorBounds();
  return { minBytesPerSec: known(bounds.minBytesPerSec), maxBytesPerSec: known(bounds.maxBytesPerSec) };
}

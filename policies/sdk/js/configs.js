// Reads topic and broker configs, and changes them with the `configs` grant.

import * as host from "kastellan:policy/configs@1.0.0";
import { HostError, call, names } from "./host.js";

/** @typedef {Record<string, { key: string, value?: string, source: string }>} Configs By key. */
/** @typedef {Record<string, string | number | boolean | null>} Changes `null` removes an override. */

/**
 * @template {string | number} Name
 * @param {string} kind
 * @param {Name[]} targets
 * @param {Iterable<string>} keys
 * @returns {Map<Name, Configs>}
 */
function get(kind, targets, keys) {
  const answers = call(() =>
    host.get(
      targets.map((name) => ({ kind, name: String(name) })),
      names(keys),
    ),
  );
  const found = new Map();
  answers.forEach((answer, at) => {
    if (answer.tag === "ok")
      found.set(targets[at], Object.fromEntries(answer.val.map((entry) => [entry.key, entry])));
    else if (answer.val.code !== "not-found") throw new HostError(answer.val);
  });
  return found;
}

/**
 * @param {string} kind
 * @param {string} name
 * @param {Changes} changes
 */
function set(kind, name, changes) {
  const lowered = Object.entries(changes).map(([key, value]) => {
    if (value === undefined)
      throw new TypeError(`the value of ${key} is undefined; null removes an override`);
    return { key, value: value === null ? undefined : String(value) };
  });
  call(() => host.set({ kind, name }, lowered));
}

/**
 * By topic, in one call. No keys means all of them. A topic that is gone is left out.
 * @type {(topics: Iterable<string>, keys?: Iterable<string>) => Map<string, Configs>}
 */
export const ofTopics = (topics, keys = []) => get("topic", names(topics), keys);

/** @type {(brokers: Iterable<number>, keys?: Iterable<string>) => Map<number, Configs>} */
export const ofBrokers = (brokers, keys = []) => get("broker", [...brokers], keys);

/**
 * The default for all brokers.
 * @type {(keys?: Iterable<string>) => Configs}
 */
export const ofCluster = (keys = []) => get("cluster", [""], keys).get("") ?? {};

/**
 * A lasting change; all of it or none.
 * @type {(topic: string, changes: Changes) => void}
 */
export const setTopic = (topic, changes) => set("topic", topic, changes);

/** @type {(broker: number, changes: Changes) => void} */
export const setBroker = (broker, changes) => set("broker", String(broker), changes);

/** @type {(changes: Changes) => void} */
export const setCluster = (changes) => set("cluster", "", changes);

// The ways in which a step can end well.

import { encode, lowerBrokers, lowerId, toJson, u64 } from "./host.js";

/** @typedef {import("kastellan:policy/lifecycle@1.0.0").Outcome} Outcome */

/**
 * The run has succeeded.
 * @param {unknown} [report]
 * @returns {Outcome}
 */
export const done = (report = {}) => ({ tag: "done", val: toJson(report) });

/**
 * Asks for another step, which gets `state`.
 * @param {number} delayMs
 * @param {unknown} [state]
 * @returns {Outcome}
 */
export const again = (delayMs, state) => ({
  tag: "again",
  val: { delayMs: u64(Math.max(delayMs, 0)), state: encode(state) },
});

/**
 * The run goes on as another policy, with the same grants and approval.
 * @param {string} policy
 * @param {object} [settings]
 * @returns {Outcome}
 */
export const continueAs = (policy, settings = {}) => ({
  tag: "continue-as",
  val: { policy, settings: toJson(settings) },
});

/**
 * Hands a plan to `migrate`, which needs the `reassign`, `throttle` and `elect` grants.
 * @param {Iterable<import("./host.js").Target>} plan
 * @param {object} [settings] Its other settings.
 * @returns {Outcome}
 */
export function migrate(plan, settings = {}) {
  const partitions = Array.from(plan, (target) => ({
    ...lowerId(target),
    replicas: [...lowerBrokers(target.replicas)],
  }));
  return continueAs("migrate", { ...settings, plan: { version: 1, partitions } });
}

/**
 * Hands a goal, which is its settings, to `rebalance`.
 * @param {object} [goal]
 * @returns {Outcome}
 */
export const rebalance = (goal) => continueAs("rebalance", goal);

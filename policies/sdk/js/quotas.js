// Reads client quotas, and changes them with the `quotas` grant.

import * as host from "kastellan:policy/quotas@1.0.0";
import { call, u64 } from "./host.js";

/** @typedef {Record<string, string | null>} Entity Names by kind (`user`, `client-id` or `ip`); `null` is the default. */
/** @typedef {{ entity: Entity, key: string, value: number }} Quota */

/** @type {(quota: host.Quota) => Quota} */
const lift = (quota) => ({
  ...quota,
  entity: Object.fromEntries(quota.entity.map((it) => [it.kind, it.name ?? null])),
});

/**
 * A misspelt property must not become the default user, nor remove a quota.
 * @template T
 * @param {Record<string, T | null>} values
 * @returns {[string, T | undefined][]}
 */
const given = (values) =>
  Object.entries(values).map(([key, value]) => {
    if (value === undefined) throw new TypeError(`the value of ${key} is undefined`);
    return [key, value ?? undefined];
  });

/** @type {(entity: Entity) => host.Entity} */
const lower = (entity) => given(entity).map(([kind, name]) => ({ kind, name }));

/**
 * What Kafka holds now, overrides included.
 * @type {() => Quota[]}
 */
export const current = () => call(host.current).map(lift);

/** @type {() => { quota: Quota, beneath?: number, untilMs: number }[]} */
export const overrides = () =>
  host.overrides().map((it) => ({ ...it, quota: lift(it.quota), untilMs: Number(it.untilMs) }));

/**
 * A lasting change. `null` removes a quota.
 * @type {(entity: Entity, values: Record<string, number | null>) => void}
 */
export const set = (entity, values) =>
  call(() => host.set(given(values).map(([key, value]) => ({ entity: lower(entity), key, value }))));

/**
 * A lease that outlives the run and ends after `forMs`.
 * @type {(entity: Entity, key: string, value: number, forMs: number) => void}
 */
export const setOverride = (entity, key, value, forMs) =>
  call(() => host.setOverride({ entity: lower(entity), key, value }, u64(forMs)));

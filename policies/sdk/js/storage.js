// JSON values that commit with the step's state. A `job` value outlives the run; a `run` value is its file.

import * as host from "kastellan:policy/storage@1.0.0";
import { call, decode, encode } from "./host.js";

/** @typedef {"run" | "job"} Scope */

/** @type {(scope: Scope, key: string) => any} */
export const get = (scope, key) => decode(call(() => host.get(scope, key)));

/** @type {(scope: Scope, key: string, value: unknown) => void} */
export const put = (scope, key, value) => call(() => host.put(scope, key, encode(value)));

/** @type {(scope: Scope, key: string) => void} */
export const remove = (scope, key) => call(() => host.delete(scope, key));

/**
 * A value that all of this policy's runs on the cluster share, whichever job starts them.
 * @type {(key: string) => any}
 */
export const getShared = (key) => decode(call(() => host.getShared(key)));

/**
 * `undefined` deletes.
 * @type {(key: string, value: unknown) => void}
 */
export const putShared = (key, value) =>
  call(() => host.putShared(key, value === undefined ? undefined : encode(value)));

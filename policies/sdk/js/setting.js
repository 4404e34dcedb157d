// Describes a policy's settings, for the host's checks and the editor's types alike.

import * as units from "kastellan:policy/units@1.0.0";
import { Failure } from "./host.js";

/**
 * @template T
 * @typedef {object} Setting
 * @property {Options} schema
 * @property {boolean} [optional]
 * @property {(value: any, path: string) => T} read Gets a value that fits the schema.
 */

/**
 * A setting with no `default` is required. Any other JSON Schema keyword, such as `minimum`, can be added.
 * @typedef {{ description?: string, default?: unknown, [keyword: string]: unknown }} Options
 */

/**
 * @template {Record<string, Setting<unknown>>} Members
 * @typedef {{ [Key in keyof Members]: ReturnType<Members[Key]["read"]> }} Values
 */

/** @type {(type: string) => (options?: Options) => Setting<any>} */
const plain = (type) => (options) => ({ schema: { type, ...options }, read: (value) => value });

/** @type {(path: string, key: string) => string} */
const below = (path, key) => (path ? `${path}.${key}` : key);

/** @type {(options?: Options) => Setting<string>} */
export const text = plain("string");
/** @type {(options?: Options) => Setting<number>} */
export const integer = plain("integer");
/** @type {(options?: Options) => Setting<number>} */
export const number = plain("number");
/** @type {(options?: Options) => Setting<boolean>} */
export const boolean = plain("boolean");

/**
 * @template {string} Choice
 * @param {Choice[]} choices
 * @param {Options} [options]
 * @returns {Setting<Choice>}
 */
export const oneOf = (choices, options) => plain("string")({ enum: choices, ...options });

/**
 * The host reads the text, so that it means the same everywhere.
 * @param {string | string[]} type
 * @param {string} example
 * @param {(text: string) => bigint} parse
 * @returns {(options?: Options) => Setting<number>}
 */
const withUnit = (type, example, parse) => (options) => ({
  schema: { type, examples: [example], ...options },
  read(value, path) {
    try {
      return Number(parse(String(value)));
    } catch (error) {
      const { payload } = /** @type {{ payload?: string }} */ (error);
      throw payload ? new Failure(`${path}: ${payload}`) : error;
    }
  },
});

/** Written like `90s`, `5m`, `1h30m` or `7d`, and read as milliseconds. */
export const duration = withUnit("string", "5m", (text) => units.parseDuration(text));
/** Written like `10GB` or `512 MiB`, and read as bytes. */
export const size = withUnit(["string", "number"], "10GB", (text) => units.parseSize(text));
/** Written like `50MB/s` or `50 MiB/s`, and read as bytes a second. */
export const rate = withUnit(["string", "number"], "50MB/s", (text) => units.parseRate(text));

/**
 * @template T
 * @param {Setting<T>} item
 * @param {Options} [options]
 * @returns {Setting<T[]>}
 */
export const list = (item, options) => ({
  schema: { type: "array", items: item.schema, ...options },
  read: (/** @type {unknown[]} */ values, path) =>
    values.map((value, at) => item.read(value, `${path}[${at}]`)),
});

/**
 * A table with any keys.
 * @template T
 * @param {Setting<T>} member
 * @param {Options} [options]
 * @returns {Setting<Record<string, T>>}
 */
export const map = (member, options) => ({
  schema: { type: "object", additionalProperties: member.schema, ...options },
  read: (values, path) =>
    Object.fromEntries(
      Object.entries(values).map(([key, value]) => [key, member.read(value, below(path, key))]),
    ),
});

/**
 * A table with these keys.
 * @template {Record<string, Setting<unknown>>} Members
 * @param {Members} members
 * @param {Options} [options]
 * @returns {Setting<Values<Members>>}
 */
export function table(members, options) {
  const entries = Object.entries(members);
  const properties = Object.fromEntries(entries.map(([key, { schema }]) => [key, schema]));
  const required = entries.filter(([, it]) => !it.optional && !("default" in it.schema)).map(([key]) => key);
  return {
    schema: { type: "object", properties, required, additionalProperties: false, ...options },
    read(values, path) {
      const read = entries.map(([key, it]) => [
        key,
        it.read(values[key] ?? it.schema.default, below(path, key)),
      ]);
      return Object.fromEntries(read);
    },
  };
}

/**
 * @template T
 * @param {Setting<T>} setting
 * @returns {Setting<T | undefined>}
 */
export const optional = ({ schema, read }) => ({
  schema,
  optional: true,
  read: (value, path) => (value === undefined ? undefined : read(value, path)),
});

// Reads a policy's JSON Schema, as far as a form needs it.

import { asArray, asObject, asText } from "./format.js";

export const SCALARS = ["string", "integer", "number"];

/**
 * Follows a reference, and looks through a choice between one schema and null. A choice between a table and a
 * short form becomes the table, with the other as its `short`.
 * @param {Json | undefined} given @param {JsonObject} root @returns {JsonObject}
 */
export function resolve(given, root, hops = 0) {
  const { $ref, anyOf, oneOf, allOf, ...own } = asObject(given);
  if (hops > 8) return own;
  if (typeof $ref === "string") {
    const target = $ref
      .split("/")
      .slice(1)
      .reduce((schema, key) => asObject(schema[key]), root);
    return { ...resolve(target, root, hops + 1), ...own };
  }
  const options = asArray(anyOf ?? oneOf ?? allOf).map((option) => resolve(option, root, hops + 1));
  const real = options.filter((option) => option.type !== "null" && option.const !== null);
  if (real.length <= 1) return { ...real[0], ...own };
  if (real.every((option) => "const" in option || option.enum)) {
    return { ...own, enum: real.flatMap((option) => option.enum ?? [option.const ?? null]) };
  }
  const [table, ...others] = real.filter((option) => option.properties);
  const short = real.filter((option) => !option.properties).flatMap((option) => option.type ?? "object");
  if (table && others.length === 0) return { ...table, ...own, short: { type: short } };
  return { type: real.flatMap((option) => option.type ?? "object"), ...own };
}

/** @param {JsonObject} schema */
export function typesOf(schema) {
  return [schema.type ?? "object"]
    .flat()
    .map(asText)
    .filter((type) => type !== "null");
}

/** The policy whose settings this one holds, and what the holder sets there itself. @param {JsonObject} schema */
export function handover(schema) {
  const { policy, settings } = asObject(schema["x-continues-as"]);
  return { policy: asText(policy), fixed: Object.keys(asObject(settings)) };
}

/** The policies that this one passes settings on to. @param {Policy} policy @param {Policy[]} all */
export function continuations(policy, all) {
  const properties = Object.values(asObject(asObject(policy.description?.settings).properties));
  const names = properties.map((schema) => handover(asObject(schema)).policy);
  return all.filter(({ name }) => names.includes(name));
}

/** Whether a trigger may set this dotted path. @param {string} name @param {string[]} allowed */
export function isAllowed(name, allowed) {
  return allowed.some((it) => it === "*" || it === name || name.startsWith(`${it}.`));
}

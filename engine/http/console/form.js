// Makes a form from a policy's JSON Schema. The server checks the values; this only gives them their types.

import { h } from "./dom.js";
import { leaf } from "./form-field.js";
import { asArray, asObject, asText } from "./format.js";
import { handover, isAllowed, resolve } from "./schema.js";
import { button, prose } from "./widgets.js";

/** @import { Control, Place } from "./form-field.js" */
/** @typedef {{root: JsonObject, files: string[], allowed: string[], policies: Policy[], mayClear: boolean}} Rules */

/** Deeper objects, which a schema that refers to itself has without end, are typed as JSON. */
const MAX_DEPTH = 5;

/**
 * @param {Policy} policy @param {Policy[]} policies All of them, since one may hold another's settings.
 * @param {{inherited?: JsonObject, given?: JsonObject, allowed?: string[], first?: string[], mayClear?: boolean}} options `inherited` is
 *   what the job sets, and `allowed` the dotted paths that may be set. If there are `given` values or `first`
 *   settings, the others are folded away.
 * @returns {Control}
 */
export function settingsForm(
  policy,
  policies,
  { inherited = {}, given = {}, allowed = ["*"], first = [], mayClear = false } = {},
) {
  const root = asObject(policy.description?.settings);
  const rules = { root, files: policy.description?.files ?? [], allowed, policies, mayClear };
  const schema = resolve(root, root);
  const hasGiven = Object.keys(given).length > 0;
  const place = { name: "", inherited, given: hasGiven ? given : undefined };
  if (!schema.properties && schema.additionalProperties !== false) {
    return leaf({ type: "object", description: "This policy does not describe its settings." }, root, place);
  }
  const all = members(schema, place, rules);
  const leads = (/** @type {{key: string}} */ { key }) =>
    (!hasGiven && first.length === 0) ||
    Object.hasOwn(given, key) ||
    first.includes(key) ||
    asArray(schema.required).includes(key);
  const rest = all.filter((member) => !leads(member));
  const more = rest.length > 0 && h("details", {}, h("summary", {}, "More settings"), fields(rest));
  return { node: h("div.wide", {}, fields(all.filter(leads)), more), read: () => readAll(all) };
}

/** @param {Control[]} controls */
function fields(controls) {
  return h(
    "div.fields",
    {},
    controls.map(({ node }) => node),
  );
}

/** @param {(Control & {key: string})[]} controls @returns {JsonObject | undefined} */
function readAll(controls) {
  const changed = controls.map(({ key, read }) => [key, read()]).filter(([, value]) => value !== undefined);
  return changed.length ? Object.fromEntries(changed) : undefined;
}

/** @param {JsonObject} schema @param {Place} place @param {Rules} rules */
function members(schema, place, rules) {
  const own = (/** @type {Json | undefined} */ table, /** @type {string} */ key) =>
    Object.hasOwn(asObject(table), key) ? asObject(table)[key] : undefined;
  return Object.entries(asObject(schema.properties)).flatMap(([key, inner]) => {
    const name = place.name ? `${place.name}.${key}` : key;
    if (!isAllowed(name, rules.allowed) && !rules.allowed.some((it) => it.startsWith(`${name}.`))) return [];
    const given = own(place.given, key);
    // Emptying the broker of "Restart broker 2" would make it a restart of them all.
    const isRequired =
      !place.name && (asArray(schema.required).includes(key) || (given !== undefined && !rules.mayClear));
    const at = { name, inherited: own(place.inherited, key), given, isRequired };
    return [{ key, ...control(resolve(inner, rules.root), at, rules) }];
  });
}

/** @param {JsonObject} schema @param {Place} place @param {Rules} rules @returns {Control} */
function control(schema, place, rules) {
  const isFile = rules.files.includes(place.name);
  if (isFile || place.name.split(".").length > MAX_DEPTH)
    return leaf(schema, rules.root, { ...place, isFile });
  const { policy, fixed } = handover(schema);
  const next = rules.policies.find(({ name }) => name === policy)?.description;
  if (next?.settings) {
    const root = asObject(next.settings);
    // What it is to do, and what comes after it, is for the first policy to say.
    const properties = Object.entries(asObject(resolve(root, root).properties)).filter(
      ([key, inner]) =>
        ![...fixed, ...(next.files ?? [])].includes(key) && !asObject(inner)["x-continues-as"],
    );
    return group({ ...schema, properties: Object.fromEntries(properties) }, place, { ...rules, root });
  }
  if (schema.properties) return group(schema, place, rules);
  const [item, value] = [schema.items, schema.additionalProperties].map((it) => resolve(it, rules.root));
  if (place.given === undefined && item.properties) return rows(schema, item, false, place, rules);
  if (place.given === undefined && value.type) return rows(schema, value, true, place, rules);
  return leaf(schema, rules.root, place);
}

/** @param {JsonObject} schema @param {Place} place @param {Child} body */
function section({ description }, { name, given }, body) {
  const summary = h("summary", {}, name, " ", h("small.muted", {}, prose(asText(description))));
  return h("details", { open: given !== undefined }, summary, body);
}

/** A table, which may also have a short form: one rate in place of a throttle's bounds. @param {JsonObject} schema @param {Place} place @param {Rules} rules @returns {Control} */
function group(schema, place, rules) {
  const all = members(schema, place, rules);
  if (!schema.short || !isAllowed(place.name, rules.allowed)) {
    return { node: section(schema, place, fields(all)), read: () => readAll(all) };
  }
  const isTable = (/** @type {Json | undefined} */ value) => typeof value === "object";
  const [inherited, given] = [place.inherited, place.given].map((it) => (isTable(it) ? undefined : it));
  const short = leaf({ ...asObject(schema.short), description: schema.description ?? "" }, rules.root, {
    name: place.name,
    inherited,
    given,
  });
  const parts = { name: `${place.name}, in detail`, given: isTable(place.given) ? place.given : undefined };
  return {
    node: h("div.wide", {}, short.node, section({}, parts, fields(all))),
    read() {
      const [whole, inParts] = [short.read(), readAll(all)];
      if (whole !== undefined && inParts)
        throw new Error(`Give either ${place.name} or its details, not both.`);
      return whole ?? inParts;
    },
  };
}

/**
 * A list of tables, or values by name, with a row for each.
 * @param {JsonObject} schema @param {JsonObject} each @param {boolean} isByName @param {Place} place @param {Rules} rules
 * @returns {Control}
 */
function rows(schema, each, isByName, place, rules) {
  /** @type {Set<Control>} */
  const entries = new Set();
  let added = 0;
  const add = () => {
    const properties = isByName ? { name: { type: "string" }, value: each } : each.properties;
    const all = members({ properties }, { name: `${place.name}[${++added}]` }, { ...rules, allowed: ["*"] });
    const remove = button("Remove", () => entries.delete(entry) && entry.node.remove(), "link");
    /** @type {Control} */
    const entry = {
      node: h("div.wide.entry", {}, fields(all), h("div", {}, remove)),
      read: () => readAll(all),
    };
    entries.add(entry);
    end.before(entry.node);
    entry.node.querySelector("input")?.focus();
  };
  const replaces = place.inherited != null && !isByName && "Entries here replace all of the job's own.";
  const end = h("div.row.wide", {}, button(`Add to ${place.name}`, add), h("small.muted", {}, replaces));
  return {
    node: section(schema, place, h("div.fields", {}, end)),
    read() {
      const filled = [...entries]
        .map((entry) => entry.read())
        .filter(Boolean)
        .map(asObject);
      if (filled.length === 0) return undefined;
      if (!isByName) return filled;
      const names = filled.map(({ name, value }) => value !== undefined && asText(name));
      if (!names.every(Boolean) || new Set(names).size < names.length) {
        throw new Error(`Each entry of ${place.name} needs a value, and a name of its own.`);
      }
      return Object.fromEntries(filled.map(({ name, value }) => [name, value]));
    },
  };
}

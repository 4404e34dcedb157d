// Makes a form from a policy's JSON Schema. The server checks the values; this only gives them their types.

import { field, textInput } from "./dialog.js";
import { h } from "./dom.js";
import { asArray, asObject, asText } from "./format.js";
import { prose } from "./widgets.js";

/** @typedef {{node: HTMLElement, read: () => Json | undefined}} Control `read` gives only what was changed. */
/** @typedef {{root: JsonObject, files: string[], allowed: string[]}} Rules */

/** Deeper objects, which a schema that refers to itself has without end, are typed as JSON. */
const MAX_DEPTH = 3;
const SCALARS = ["string", "integer", "number"];

/**
 * @param {Policy} policy @param {JsonObject} values What the job sets.
 * @param {string[]} allowed The dotted paths that may be set, or `*`.
 * @returns {Control}
 */
export function settingsForm(policy, values, allowed) {
  const root = asObject(policy.description?.settings);
  const rules = { root, files: policy.description?.files ?? [], allowed };
  const schema = resolve(root, root);
  if (schema.properties || schema.additionalProperties === false) return group(schema, values, [], rules);
  return leaf(
    { type: "object", description: "This policy does not describe its settings." },
    values,
    [],
    rules,
    false,
  );
}

/** Follows a reference, and looks through a choice between one schema and null. @param {Json | undefined} given @param {JsonObject} root @returns {JsonObject} */
function resolve(given, root, hops = 0) {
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
  return { type: real.flatMap((option) => option.type ?? "object"), ...own };
}

/** @param {JsonObject} schema */
function typesOf(schema) {
  return [schema.type ?? "object"]
    .flat()
    .map(asText)
    .filter((type) => type !== "null");
}

/** @param {JsonObject} schema @param {JsonObject} values @param {string[]} path @param {Rules} rules @returns {Control} */
function group(schema, values, path, rules) {
  const controls = Object.entries(asObject(schema.properties)).flatMap(([key, given]) => {
    const [inner, at] = [resolve(given, rules.root), [...path, key]];
    const name = at.join(".");
    const isGroup = inner.properties && at.length < MAX_DEPTH && !rules.files.includes(name);
    const isShown =
      isAllowed(name, rules) || (isGroup && rules.allowed.some((allowed) => allowed.startsWith(`${name}.`)));
    if (!isShown) return [];
    const isRequired = path.length === 0 && asArray(schema.required).includes(key);
    const value = Object.hasOwn(values, key) ? values[key] : undefined;
    return [
      {
        key,
        ...(isGroup ? group(inner, asObject(value), at, rules) : leaf(inner, value, at, rules, isRequired)),
      },
    ];
  });
  const nodes = controls.map((control) => control.node);
  const summary = h(
    "summary",
    {},
    path.join("."),
    " ",
    h("small.muted", {}, prose(asText(schema.description))),
  );
  return {
    node: path.length ? h("details", {}, summary, h("div.fields", {}, nodes)) : h("div.fields", {}, nodes),
    read() {
      const changed = controls
        .map(({ key, read }) => [key, read()])
        .filter(([, value]) => value !== undefined);
      return changed.length ? Object.fromEntries(changed) : undefined;
    },
  };
}

/** @param {string} name @param {Rules} rules */
function isAllowed(name, rules) {
  return rules.allowed.some(
    (allowed) => allowed === "*" || allowed === name || name.startsWith(`${allowed}.`),
  );
}

/** @param {JsonObject} schema @param {Json | undefined} value @param {string[]} path @param {Rules} rules @param {boolean} isRequired @returns {Control} */
function leaf(schema, value, path, rules, isRequired) {
  const name = path.join(".") || "settings";
  const types = typesOf(schema);
  const itemTypes = typesOf(resolve(schema.items, rules.root));
  const choices =
    types.join() === "boolean" ? [true, false] : asArray(schema.enum).filter((choice) => choice !== null);
  const isFile = rules.files.includes(name);
  const isList = !isFile && types.join() === "array" && itemTypes.every((type) => SCALARS.includes(type));
  const isScalar = !isFile && types.every((type) => SCALARS.includes(type) || type === "boolean");

  /** @param {Json | undefined} shown */
  const write = (shown) => {
    if (shown == null) return "";
    return isList && Array.isArray(shown)
      ? shown.join(", ")
      : typeof shown === "string"
        ? shown
        : JSON.stringify(shown);
  };
  /** What stands if the field is left empty. */
  const placeholder = write(value ?? schema.default).slice(0, 300);
  const props = { placeholder, required: isRequired && value === undefined };
  const input = /** @type {HTMLInputElement} */ (
    choices.length
      ? h(
          "select",
          props,
          h("option", { value: "" }, placeholder && `${placeholder} (unchanged)`),
          choices.map((choice) => h("option", {}, write(choice))),
        )
      : isScalar || isList
        ? textInput(props)
        : h("textarea", { ...props, rows: 2, spellcheck: "false" })
  );
  const hint = isList ? " Separated by commas." : choices.length || isScalar || isFile ? "" : " As JSON.";
  const labelled = field(name, input, prose(asText(schema.description) + hint));
  return {
    node:
      isFile || !(isScalar || isList || choices.length)
        ? h("div.wide", {}, labelled, isFile && filePicker(name, input))
        : labelled,
    read() {
      const text = input.value.trim();
      if (text === "") return undefined;
      if (choices.length) return choices.find((choice) => write(choice) === text);
      if (isList) return text;
      if (isScalar) return scalar(text, types);
      try {
        return isFile ? text : JSON.parse(text);
      } catch (error) {
        if (types.includes("string")) return text;
        throw new Error(`The setting ${name} is not JSON: ${/** @type {Error} */ (error).message}`, {
          cause: error,
        });
      }
    },
  };
}

/** Text that is not of the right type goes as text, so that the server says what is wrong with it. @param {string} text @param {string[]} types */
function scalar(text, types) {
  if (types.includes("boolean") && (text === "true" || text === "false")) return text === "true";
  const takesNumber = types.includes("integer") || types.includes("number");
  return takesNumber && /^-?\d+(\.\d+)?$/.test(text) ? Number(text) : text;
}

/** @param {string} name @param {HTMLInputElement} input */
function filePicker(name, input) {
  const onchange = async (/** @type {{target: HTMLInputElement}} */ { target }) => {
    const data = new Uint8Array((await target.files?.[0]?.arrayBuffer()) ?? new ArrayBuffer(0));
    // PowerShell saves Kafka's output as UTF-16.
    input.value = new TextDecoder(
      data[0] === 0xff ? "utf-16le" : data[0] === 0xfe ? "utf-16be" : "utf-8",
    ).decode(data);
  };
  return h("input", { type: "file", "aria-label": `Read ${name} from a file`, onchange });
}

// One field of a settings form.

import { field, textInput } from "./dialog.js";
import { h } from "./dom.js";
import { asArray, asText } from "./format.js";
import { SCALARS, resolve, typesOf } from "./schema.js";
import { prose } from "./widgets.js";

/** @typedef {{node: HTMLElement, read: () => Json | undefined}} Control `read` gives only what is filled in. */
/**
 * @typedef {object} Place
 * @property {string} name The dotted path.
 * @property {Json} [inherited] What stands if the field is left empty.
 * @property {Json} [given] What the field starts with.
 * @property {boolean} [isRequired]
 * @property {boolean} [isFile]
 */

/** @param {JsonObject} schema @param {JsonObject} root @param {Place} place @returns {Control} */
export function leaf(schema, root, { name: path, inherited, given, isRequired, isFile = false }) {
  const name = path || "settings";
  const types = typesOf(schema);
  const itemTypes = typesOf(resolve(schema.items, root));
  const choices =
    types.join() === "boolean" ? [true, false] : asArray(schema.enum).filter((choice) => choice !== null);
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
  const placeholder = (
    Array.isArray(given) && given.length === 0 ? "none" : write(inherited ?? schema.default)
  ).slice(0, 300);
  const props = {
    placeholder,
    required: isRequired && (given === undefined ? inherited === undefined : write(given) !== ""),
  };
  const input = /** @type {HTMLInputElement} */ (
    choices.length
      ? h(
          "select",
          props,
          h("option", { value: "" }, placeholder && `${placeholder} (default)`),
          choices.map((choice) => h("option", {}, write(choice))),
        )
      : isScalar || isList
        ? textInput(props)
        : h("textarea", { ...props, rows: 2, spellcheck: "false" })
  );
  input.value = write(given);
  const [example] = asArray(schema.examples);
  const hint = isList
    ? " Separated by commas."
    : choices.length || isScalar || isFile
      ? example
        ? ` Written like ${write(example)}.`
        : ""
      : " As JSON.";
  const labelled = field(name, input, prose(asText(schema.description) + hint));
  return {
    node:
      isFile || !(isScalar || isList || choices.length)
        ? h("div.wide", {}, labelled, isFile && filePicker(name, input))
        : labelled,
    read() {
      const text = input.value.trim();
      if (text === write(given)) return given;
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

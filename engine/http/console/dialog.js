// Asks before a change is made, and shows the server's answer if it refuses.

import { h, patch } from "./dom.js";
import { sentence } from "./format.js";
import * as route from "./route.js";
import { banner, prose } from "./widgets.js";

/** @typedef {{text: string, kind?: string, act: () => Promise<unknown>}} Choice */

/**
 * The dialog stays open, with what was typed, until a choice succeeds. Enter in a field takes the first choice.
 * @param {string} title @param {Child} body @param {Choice[]} choices
 */
export function ask(title, body, choices) {
  const failure = h("div", { role: "alert" });
  let isBusy = false;
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    dialog.setAttribute("aria-busy", "true");
    try {
      await choices[Number(event.submitter?.getAttribute("value"))].act();
      dialog.close();
    } catch (error) {
      patch(failure, banner("bad", prose(sentence(error instanceof Error ? error.message : String(error)))));
    }
    isBusy = false;
    dialog.removeAttribute("aria-busy");
    route.refresh();
  };
  const close = h("button", { type: "button", onclick: () => dialog.close() }, "Close");
  const buttons = choices.map(({ text, kind }, at) => h(`button.${kind ?? ""}`, { value: at }, text));
  const form = h(
    "form",
    { onsubmit },
    h("h2", {}, title),
    h("div.body", {}, body),
    failure,
    h("div.row.end", {}, close, buttons),
  );
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form)
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** Makes a change that needs no question, and shows a dialog only if it fails. @param {string} what @param {() => Promise<unknown>} act */
export async function attempt(what, act) {
  await act().catch((error) => ask(`Cannot ${what}`, banner("bad", prose(sentence(error.message))), []));
  route.refresh();
}

/** @param {string} label @param {HTMLElement} input @param {Child} [help] */
export function field(label, input, help) {
  input.setAttribute("aria-label", label);
  return h("label.field", {}, h("span", {}, label), input, help && h("small.muted", {}, help));
}

/** @param {import("./dom.js").Props} props */
export function textInput(props) {
  return /** @type {HTMLInputElement} */ (
    h("input", { type: "text", autocomplete: "off", spellcheck: "false", ...props })
  );
}

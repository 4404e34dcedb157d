// Asks before a change is made, and shows the server's answer if it refuses.

import { h, patch } from "./dom.js";
import { sentence } from "./format.js";
import * as route from "./route.js";
import { banner, prose } from "./widgets.js";

/**
 * A choice that is `refused` cannot be taken, and the dialog gives that reason.
 * @typedef {{text: string, kind?: string, refused?: Maybe<string>, act: () => Promise<unknown>}} Choice
 */

let cluster = "";

/** Names the cluster of the page on the screen, for the dialogs that it opens. @param {string} name Empty for none. */
export function setCluster(name) {
  cluster = name;
}

// A dialog belongs to the page that opened it. Over another page, it would seem to be about that one.
addEventListener("hashchange", () => document.querySelectorAll("dialog").forEach((open) => open.close()));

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
  const buttons = choices.map(({ text, kind, refused }, at) =>
    h(`button.${kind ?? ""}`, { value: at, disabled: Boolean(refused) }, text),
  );
  const refusals = choices.map(
    ({ text, refused }) =>
      refused && banner("warn", h("strong", {}, `“${text}” is not possible. `), prose(refused)),
  );
  const form = h(
    "form",
    { onsubmit },
    h("div.row", {}, h("h2", {}, title), cluster && h("span.badge.plain.push", {}, `Cluster ${cluster}`)),
    h("div.body", {}, body),
    refusals,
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

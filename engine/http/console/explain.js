// The parts of pages that tell more than they count.

import { h } from "./dom.js";
import { banner, button, prose } from "./widgets.js";

/** A row that is false is left out. @param {(false | [label: string, value: Child])[]} rows */
export function factList(rows) {
  return h(
    "dl.fact-list",
    {},
    rows.map((row) => row && [h("dt", {}, row[0]), h("dd", {}, row[1])]),
  );
}

/** @param {string[]} texts */
export function paragraphs(...texts) {
  return texts.map((text) => h("p", {}, prose(text)));
}

/** @param {Tone} tone @param {string} title @param {Child} text @param {Child} [buttons] */
export function explainedBanner(tone, title, text, buttons) {
  const told = h("p", {}, h("strong", {}, title), " ", text);
  return banner(tone, h("div.explained", {}, told, h("div.row", {}, buttons)));
}

/** @param {Child[]} items */
export function commas(items) {
  return items.map((item, at) => [at > 0 && ", ", item]);
}

/** It stays with its row when the rows change. @param {string} verb @param {string} subject @param {() => unknown} onclick */
export function rowButton(verb, subject, onclick) {
  const opener = button(`${verb}…`, onclick);
  opener.setAttribute("aria-label", `${verb} ${subject}`);
  opener.dataset.key = subject;
  return opener;
}

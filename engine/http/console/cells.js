// Names that may be very long, and figures that may be only partly known.

import { h } from "./dom.js";
import * as show from "./format.js";
import * as route from "./route.js";

/** A name that a user chose, which may be very long. @param {string} text @param {string} [page] That it links to. */
export function nameCell(text, page) {
  const shown = show.shortened(text);
  const props = { title: shown !== text && text, href: page && route.to(page, text) };
  return h(page ? "a.name" : "span.name", props, shown);
}

/** The same in a heading, where it is never cut. @param {string} text */
export function nameTitle(text) {
  return show.shortened(text) === text ? text : h("span.long", {}, text);
}

/** A figure of which a part may be unknown. @param {string} figure @param {boolean} isPartial */
export function atLeast(figure, isPartial) {
  return isPartial && figure !== show.UNKNOWN ? [h("small", {}, "at least "), figure] : figure;
}

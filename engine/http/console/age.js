// How old the figures of a page are.

import { h } from "./dom.js";
import * as show from "./format.js";
import { ago, banner, prose } from "./widgets.js";

/** @param {Cluster} cluster */
export function sampleAge({ sampled_at: at }) {
  return at && ["Sampled ", ago(at), "."];
}

/** It keeps its place while it is empty, so that what follows is not drawn again. @param {Cluster} cluster */
export function staleBanner({ error, sampled_at: at }) {
  const fact =
    at && h("strong", {}, "The cluster does not answer. These figures were sampled ", ago(at), ". ");
  return h("div", {}, error && fact && banner("bad", fact, prose(show.sentence(error))));
}

// Tables, and lists that the server searches, sorts and pages.

import { get } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as route from "./route.js";
import { empty } from "./widgets.js";

/** @import { Answer, Item, PageOf, Query, Route } from "./routes.js" */

/**
 * A title that starts with `>` makes a column of numbers. `sort` is the server's name for the field.
 * @template T @typedef {[title: string, cell: (row: T) => Child, sort?: string, help?: string]} Column
 */

const TYPING_MS = 200;
let typing = 0;

/** @template T @param {T[]} rows @param {Column<T>[]} columns @param {string} [ifEmpty] */
export function table(rows, columns, ifEmpty = "None.") {
  if (rows.length === 0) return empty(ifEmpty);
  const cells = (/** @type {T} */ row) =>
    columns.map(([title, cell]) => h(title[0] === ">" ? "td.number" : "td", {}, cell(row)));
  const body = h(
    "tbody",
    {},
    rows.map((row) => h("tr", {}, cells(row))),
  );
  return h(
    "div.scroll",
    { tabindex: 0 },
    h("table", {}, h("thead", {}, h("tr", {}, columns.map(header))), body),
  );
}

/** @template T @param {Column<T>} column */
function header([marked, , field, help]) {
  const isNumber = marked[0] === ">";
  const title = marked.slice(Number(isNumber));
  const sort = route.param("sort");
  const order = field && { [field]: "ascending", [`-${field}`]: "descending" }[sort];
  const descends = order ? order === "ascending" : isNumber;
  const onclick = () => route.set({ sort: `${descends ? "-" : ""}${field}`, page: null });
  const label = field ? h("button", { type: "button", onclick }, title) : title;
  return h(isNumber ? "th.number" : "th", { scope: "col", "aria-sort": order, title: help }, label);
}

/** @param {string} label */
export function searchBox(label) {
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    clearTimeout(typing);
    typing = setTimeout(
      () => target.isConnected && route.set({ search: target.value, page: null }),
      TYPING_MS,
    );
  };
  return h("input", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    value: route.param("search"),
    oninput,
  });
}

/**
 * Fetches the page that the address names under `key`, as the cursors of it and of all before it. If the list has
 * shrunk and that page is gone, it gives the first page: no items always means an empty list.
 * @template {string} const Path @param {Route<Path, "get">} path @param {Query<Path>} query
 * @returns {Promise<{items: Item<Path>[], pager: Child, answer: Answer<Path, "get">}>}
 */
export async function paged(path, query, key = "page", limit = 50) {
  const address = location.hash;
  let cursors = route.param(key).split(",").filter(Boolean);
  let answer = await get(path, { ...query, limit, cursor: cursors.at(-1) });
  if (cursors.length > 0 && /** @type {PageOf<unknown>} */ (answer).items.length === 0) {
    [cursors, answer] = [[], await get(path, { ...query, limit })];
    if (location.hash === address) route.set({ [key]: null });
  }
  const { items, next, total } = /** @type {PageOf<Item<Path>>} */ (answer);
  /** @param {string} text @param {Maybe<string[]>} target */
  const turn = (text, target) =>
    h(
      "button",
      { type: "button", disabled: !target, onclick: () => route.set({ [key]: target?.join(",") }) },
      text,
    );
  const skipped = cursors.length * limit;
  const range = `${show.count(skipped + 1)}–${show.count(skipped + items.length)}${total == null ? "" : ` of ${show.count(total)}`}`;
  const buttons = [
    turn("Previous", cursors.length ? cursors.slice(0, -1) : null),
    turn("Next", next ? [...cursors, next] : null),
  ];
  const isOnlyPage = !next && cursors.length === 0;
  return { items, pager: !isOnlyPage && h("div.pager", {}, h("span.muted", {}, range), buttons), answer };
}

/**
 * A list of the sampler's, under the page's search and sort.
 * @template {string} const Path @param {Route<Path, "get">} path @param {Column<Item<Path>>[]} columns @param {string} ifEmpty
 */
export async function searched(path, columns, ifEmpty, defaultSort = "") {
  const search = route.param("search");
  /** @type {Query<`${ClusterPath}/topics`>} All of the sampler's lists take the same query. */
  const query = { search, sort: route.param("sort") || defaultSort };
  const { items, pager } = await paged(path, /** @type {Query<Path>} */ (query));
  return [table(items, columns, search ? `Nothing matches “${search}”.` : ifEmpty), pager];
}

// The address holds all of the console's state: `#/PAGE/ARGUMENT?cluster=...`.

/** @typedef {Record<string, Maybe<string | number>>} Params */

export function current() {
  const [, page = "", argument = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page, argument: decode(argument), query: new URLSearchParams(query) };
}

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {string} key */
export function param(key) {
  return current().query.get(key) ?? "";
}

/** Stays with the same cluster. @param {string} page @param {string | number} [argument] @param {Params} [params] */
export function to(page, argument = "", params = {}) {
  const all = Object.entries({ cluster: param("cluster"), ...params });
  const query = new URLSearchParams(
    all.flatMap(([key, value]) => (value ? [[key, String(value)]] : [])),
  ).toString();
  return `#/${page}${argument === "" ? "" : `/${encodeURIComponent(argument)}`}${query && `?${query}`}`;
}

/** Changes the present page's parameters, without a new entry in the history. @param {Params} params */
export function set(params) {
  const { page, argument, query } = current();
  history.replaceState(null, "", to(page, argument, { ...Object.fromEntries(query), ...params }));
  refresh();
}

/** Draws the page again now. */
export function refresh() {
  dispatchEvent(new Event("refresh"));
}

// The top bar, and the menu page that lists what the bar has no room for.

import { post, token } from "./api.js";
import { attempt } from "./dialog.js";
import { h } from "./dom.js";
import * as route from "./route.js";
import { button, heading } from "./widgets.js";

/**
 * @typedef {object} Frame
 * @property {[path: string, label: string][]} pages Those of a cluster.
 * @property {string} path The page on the screen.
 * @property {Me} me
 * @property {Cluster[]} clusters
 * @property {Maybe<Cluster>} cluster The chosen one.
 * @property {number} waiting How many of its runs await approval.
 * @property {() => void} onSignedOut
 */

const WIDE_BAR = "cluster findings operations runs jobs topics groups quotas capacity".split(" ");
/** One line, so that a phone's first screen is left to the page. */
const NARROW_BAR = ["cluster", "runs"];
/** @type {Record<string, string>} The entry that stands for a page which has none. */
const PARENTS = { brokers: "cluster", rollouts: "runs", "safe-to-stop": "operations", fleet: "cluster" };
/** @type {Record<string, string>} */
const ABOUT = {
  cluster: "Health, brokers, and what needs you",
  findings: "Open problems, and their remedies",
  partitions: "Offline, under-replicated or moving",
  operations: "Rebalance, restart, drain, and more",
  runs: "What is running, and what has run",
  jobs: "Schedules and policies",
  topics: "Sizes, traffic and partitions",
  groups: "Consumer groups and their lag",
  quotas: "Clients, and who is throttled",
  capacity: "Headroom and forecast",
  controllers: "The KRaft quorum and metadata.version",
  leases: "Temporary changes, and moves in flight",
  server: "Config, hooks, webhooks and backup",
};

const narrow = matchMedia("(width < 1200px)");
narrow.addEventListener("change", route.refresh);

export function brand() {
  return h(
    "a.brand",
    { href: "#/", "aria-label": "Kastellan" },
    h("img", { src: "console/icon.svg", alt: "" }),
    h("span", {}, "Kastellan"),
  );
}

/** @param {Frame} frame @returns {Frame["pages"]} */
function entries({ pages, cluster }) {
  return [...(cluster ? pages : []), ["server", "Server"]];
}

/** @param {Frame} frame */
export function topBar(frame) {
  const { path, cluster, waiting } = frame;
  const here = Object.hasOwn(PARENTS, path) ? PARENTS[path] : path;
  const labels = new Map(entries(frame));
  const shown = (!cluster ? ["server"] : narrow.matches ? NARROW_BAR : WIDE_BAR).filter((own) =>
    labels.has(own),
  );
  /** @param {string} own @param {Child} label @param {boolean} isHere */
  const entry = (own, label, isHere) =>
    h("a", { href: route.to(own), "aria-current": isHere && "page" }, label);
  const count = waiting > 0 && h("span.badge.warn", { title: "Awaiting approval" }, waiting);
  const links = [
    shown.map((own) => entry(own, [labels.get(own), own === "runs" && count], own === here)),
    (cluster || narrow.matches) &&
      entry("menu", narrow.matches ? "Menu" : "More", path !== "fleet" && !shown.includes(here)),
  ];
  return [
    brand(),
    h("nav", { "aria-label": "Pages" }, links),
    h("div.row", {}, chooser(frame, here), !narrow.matches && who(frame)),
  ];
}

/** @param {Frame} frame @param {string} here */
function chooser({ clusters, cluster }, here) {
  if (cluster && clusters.length === 1) return null;
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target: { value } }) =>
    (location.hash = route.to(value ? here : "fleet", "", { cluster: value }));
  const options = clusters.map(({ name, health }) =>
    h(
      "option",
      { value: name, selected: name === cluster?.name },
      health === "healthy" ? name : `${name} (${health})`,
    ),
  );
  return h(
    "select",
    { "aria-label": "Cluster", onchange },
    h("option", { value: "", selected: !cluster }, "All clusters"),
    options,
  );
}

/** @param {Frame} frame */
function who({ me, onSignedOut }) {
  if (!me.authenticated) return h("span.muted", {}, `v${me.version}`);
  const signOut = async () => {
    const hadToken = token.get() !== null;
    token.clear();
    // A token is only forgotten, which needs no server.
    await post("/sign-out").catch((error) => hadToken || Promise.reject(error));
    onSignedOut();
  };
  return [
    h("span.muted", {}, `${me.name} · ${me.role}`),
    button("Sign out", () => attempt("sign out", signOut)),
  ];
}

/** @param {Frame} frame @returns {Page} */
export function menuPage(frame) {
  const order = Object.keys(ABOUT);
  const links = entries(frame)
    .filter(([own]) => narrow.matches || !WIDE_BAR.includes(own))
    .toSorted(([a], [b]) => order.indexOf(a) - order.indexOf(b))
    .map(([own, label]) =>
      h("a", { href: route.to(own) }, h("strong", {}, label), " ", h("span.muted", {}, ABOUT[own])),
    );
  const title = narrow.matches ? "Menu" : "More";
  return {
    title,
    body: [heading(title, null, null, narrow.matches && who(frame)), h("div.menu", {}, links)],
  };
}

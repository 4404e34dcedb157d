// The frame around the pages: signing in, navigation, and drawing the page again as the cluster changes.

import { ApiError, get, post, token } from "./api.js";
import { attempt, setCluster } from "./dialog.js";
import { h, patch } from "./dom.js";
import { clock, sentence } from "./format.js";
import { brokerPage } from "./pages/broker.js";
import { capacityPage } from "./pages/capacity.js";
import { clusterPage } from "./pages/cluster.js";
import { findingsPage } from "./pages/findings.js";
import { fleetPage } from "./pages/fleet.js";
import { groupPage, groupsPage } from "./pages/groups.js";
import { jobsPage } from "./pages/jobs.js";
import { topicPage, topicsPage } from "./pages/lists.js";
import { quotasPage } from "./pages/quotas.js";
import { partitionsPage } from "./pages/partitions.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import * as route from "./route.js";
import { explain, signInPage, takeRefusal } from "./sign-in.js";
import { banner, button, empty, heading, link, onCluster, prose } from "./widgets.js";

/** @typedef {(context: Context) => Promise<Page>} Draw */

/** @type {[path: string, label: string, list: Draw, one?: Draw][]} */
const PAGES = [
  ["cluster", "Cluster", clusterPage],
  ["runs", "Runs", runsPage, runPage],
  ["jobs", "Jobs", jobsPage],
  ["topics", "Topics", topicsPage, topicPage],
  ["groups", "Consumers", groupsPage, groupPage],
  ["quotas", "Quotas", quotasPage],
  ["capacity", "Capacity", capacityPage],
  ["brokers", "", clusterPage, brokerPage],
  ["findings", "", findingsPage],
  ["partitions", "", partitionsPage],
];
const REFRESH_MS = 3000;
/** A page that comes sooner than this needs no sign that it is loading. */
const PATIENCE_MS = 250;

const [bar, notice, main] = ["bar", "notice", "page"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);
let timer = 0;
let latestDraw = 0;
/** Which page is on the screen, and since when. */
let shown = { place: "", at: 0 };
let isSignedIn = false;
let refusal = takeRefusal();

/** In place of a page, for someone whom the server does not let in. */
class Stranger {
  /** @param {ApiError} error @param {Schemas["SignIn"]} ways */
  constructor(error, ways) {
    this.error = error;
    this.ways = ways;
  }
}

async function draw() {
  clearTimeout(timer);
  const own = ++latestDraw;
  const { page, argument } = route.current();
  const place = JSON.stringify([page, argument, route.param("cluster")]);
  if (place !== shown.place) {
    timer = setTimeout(() => patch(main, h("p.loading", { role: "status" }, "Loading…")), PATIENCE_MS);
  }
  const outcome = await load(page, argument)
    .catch(unlessStranger)
    .catch((/** @type {Error} */ error) => error);
  if (own !== latestDraw) return;
  clearTimeout(timer);
  if (outcome instanceof Stranger) return signIn(outcome);
  if (outcome instanceof Error && !(outcome instanceof ApiError)) console.error(outcome);

  if (!(outcome instanceof Error)) {
    patch(notice, null);
    present(place, outcome);
  } else if (place === shown.place) {
    // What was known is worth more than an empty page, as long as nobody takes it for the present.
    patch(
      notice,
      banner("bad", `${sentence(outcome.message)} This page is as of ${clock(shown.at)}; trying again.`),
    );
  } else {
    const body = [
      heading("This page cannot be shown"),
      banner("bad", prose(sentence(outcome.message))),
      link("cluster", "", "Back to the cluster"),
    ];
    present("", { title: "Error", body });
  }
  document.body.classList.toggle("stale", notice.hasChildNodes());
  timer = setTimeout(
    () => document.hidden || draw(),
    (!(outcome instanceof Error) && outcome.refreshMs) || REFRESH_MS,
  );
}

/** @param {Error} error */
async function unlessStranger(error) {
  if (!(error instanceof ApiError)) throw error;
  // Any role may ask who it is, so only someone with none is refused that.
  const hasNoRole = () =>
    get("/me").then(
      () => false,
      (/** @type {ApiError} */ { status }) => status === 403,
    );
  if (error.status === 401 || (error.status === 403 && (await hasNoRole()))) {
    return new Stranger(error, await get("/sign-in"));
  }
  throw error;
}

/** @param {string} asked @param {string} argument @returns {Promise<Page>} */
async function load(asked, argument) {
  const [me, clusters, approvals] = await Promise.all([
    get("/me"),
    get("/clusters"),
    get("/runs", { state: "awaiting-approval" }),
  ]);
  [isSignedIn, refusal] = [true, undefined];
  const named = route.param("cluster");
  const path = asked || (clusters.items.length > 1 && !named ? "fleet" : "cluster");
  const withRole = (/** @type {Page} */ page) => ({
    ...page,
    body: [h("div", {}, standbyBanner(me)), page.body],
  });
  if (path === "fleet") {
    patch(bar, navigation(path, me, clusters.items, null, 0));
    return withRole(await fleetPage(me, clusters.items));
  }
  const cluster = clusters.items.find(({ name }) => !named || name === named);
  const waiting = approvals.items.filter((run) => run.cluster === cluster?.name).length;
  const meHere = cluster ? onCluster(me, cluster.name) : me;
  patch(bar, navigation(path, meHere, clusters.items, cluster, waiting));
  if (!cluster) {
    const why = named
      ? `There is no cluster named “${named}”.`
      : prose("Start the server with `--bootstrap-server`, or add a cluster to its config.");
    return { title: "No cluster", body: [heading("No cluster"), empty(why)] };
  }
  const [, , list, one] = PAGES.find(([own]) => own === path) ?? [];
  const page = argument ? one : list;
  if (!page) throw new ApiError(404, "The console has no such page.");
  const drawn = await page({
    me: meHere,
    cluster,
    argument,
    base: `/clusters/${encodeURIComponent(cluster.name)}`,
  });
  return withRole({ cluster: cluster.name, ...drawn });
}

/** @param {Me} me */
function standbyBanner({ standby }) {
  if (!standby) return null;
  const { leader } = standby;
  const where = leader?.url?.startsWith("http")
    ? ["The leader is at ", h("a", { href: `${leader.url}/${location.hash}` }, leader.url), "."]
    : leader
      ? `The leader is on ${leader.host}.`
      : "No server leads at this moment.";
  return banner("warn", "This server is a standby, and changes nothing. ", where);
}

/** @param {string} place @param {Page} page */
function present(place, { title, body, cluster = "" }) {
  setCluster(cluster);
  const hasMoved = place !== shown.place;
  patch(main, h("div", { "data-key": place }, body));
  document.title = `${title} · Kastellan`;
  if (hasMoved && shown.at) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  shown = { place, at: Date.now() };
}

function brand() {
  return h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "Kastellan");
}

/** @param {string} path @param {Me} me @param {Cluster[]} clusters @param {Maybe<Cluster>} cluster @param {number} waiting */
function navigation(path, me, clusters, cluster, waiting) {
  const here = path === "brokers" ? "cluster" : path;
  const links = PAGES.filter(([, label]) => label).map(([own, label]) => {
    const count =
      own === "runs" && waiting > 0 && h("span.badge.warn", { title: "Awaiting approval" }, waiting);
    return h("a", { href: route.to(own), "aria-current": own === here && "page" }, label, count);
  });
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target: { value } }) =>
    (location.hash = route.to(value ? (here === "fleet" ? "cluster" : here) : "fleet", "", {
      cluster: value,
    }));
  const options = clusters.map(({ name, health }) =>
    h(
      "option",
      { value: name, selected: name === cluster?.name },
      health === "healthy" ? name : `${name} (${health})`,
    ),
  );
  const signOut = button("Sign out", () =>
    attempt("sign out", async () => {
      const hadToken = token.get() !== null;
      token.clear();
      // A token is only forgotten, which needs no server.
      await post("/sign-out").catch((error) => hadToken || Promise.reject(error));
      isSignedIn = false;
    }),
  );
  const who = me.authenticated
    ? [h("span.muted", {}, `${me.name} · ${me.role}`), signOut]
    : h("span.muted", {}, `v${me.version}`);
  const chooser =
    (clusters.length > 1 || !cluster) &&
    h(
      "select",
      { "aria-label": "Cluster", onchange },
      h("option", { value: "", selected: !cluster }, "All clusters"),
      options,
    );
  return [
    brand(),
    h("nav", { "aria-label": "Pages" }, here !== "fleet" && links),
    h("div.row", {}, chooser, who),
  ];
}

/** @param {Stranger} stranger */
function signIn({ error, ways }) {
  const page = signInPage(ways, refusal ?? explain(error, isSignedIn, ways));
  token.clear();
  [isSignedIn, refusal] = [false, undefined];
  patch(bar, brand());
  patch(notice, null);
  document.querySelector("dialog")?.close();
  document.body.classList.remove("stale");
  main.replaceChildren(page);
  shown = { place: "", at: 0 };
  /** @type {Maybe<HTMLElement>} */ (page.querySelector("button, input"))?.focus();
}

addEventListener("hashchange", draw);
addEventListener("refresh", draw);
document.addEventListener(
  "visibilitychange",
  () => document.hidden || main.querySelector(".sign-in") || draw(),
);
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (
    event.key === "/" &&
    search instanceof HTMLElement &&
    !document.activeElement?.matches("input, textarea, select")
  ) {
    event.preventDefault();
    search.focus();
  }
});
draw();

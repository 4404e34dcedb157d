// The frame around the pages: signing in, navigation, and drawing the page again as the cluster changes.

import { ApiError, get, token } from "./api.js";
import { setCluster } from "./dialog.js";
import { h, patch } from "./dom.js";
import { clock, sentence } from "./format.js";
import { brand, menuPage, topBar } from "./navigation.js";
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
import { controllersPage } from "./pages/controllers.js";
import { jobPage } from "./pages/job.js";
import { leasesPage } from "./pages/leases.js";
import { operationsPage } from "./pages/operations.js";
import { rolloutPage } from "./pages/rollout.js";
import { safeToStopPage } from "./pages/safe-to-stop.js";
import { refusedConfigBanner, serverPage } from "./pages/server.js";
import * as route from "./route.js";
import { explain, signInPage, takeRefusal } from "./sign-in.js";
import { banner, empty, heading, link, onCluster, prose } from "./widgets.js";

/** @typedef {(context: Context) => Promise<Page>} Draw */

/** @type {[path: string, label: string, list: Draw, one?: Draw][]} */
const PAGES = [
  ["cluster", "Cluster", clusterPage],
  ["runs", "Runs", runsPage, runPage],
  ["jobs", "Jobs", jobsPage, jobPage],
  ["topics", "Topics", topicsPage, topicPage],
  ["groups", "Consumers", groupsPage, groupPage],
  ["quotas", "Quotas", quotasPage],
  ["capacity", "Capacity", capacityPage],
  ["brokers", "", clusterPage, brokerPage],
  ["findings", "Findings", findingsPage],
  ["partitions", "Partitions", partitionsPage],
  ["operations", "Operations", operationsPage],
  ["safe-to-stop", "", safeToStopPage],
  ["controllers", "Controllers", controllersPage],
  ["leases", "Leases and throttles", leasesPage],
  ["rollouts", "", runsPage, rolloutPage],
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
  const address = location.hash;
  const [me, clusters, approvals] = await Promise.all([
    get("/me"),
    get("/clusters"),
    get("/runs", { state: "awaiting-approval" }),
  ]);
  [isSignedIn, refusal] = [true, undefined];
  const named = route.param("cluster");
  const isUnchosen = clusters.items.length > 1 && !named;
  const path = asked || (isUnchosen ? "fleet" : "cluster");
  const needsNone = path === "fleet" || (isUnchosen && ["server", "menu"].includes(path));
  const cluster = needsNone ? null : clusters.items.find(({ name }) => !named || name === named);
  /** @type {import("./navigation.js").Frame} */
  const frame = {
    pages: PAGES.flatMap(([own, label]) => (label ? [[own, label]] : [])),
    path,
    me: cluster ? onCluster(me, cluster.name) : me,
    clusters: clusters.items,
    cluster,
    waiting: approvals.items.filter((run) => run.cluster === cluster?.name).length,
    onSignedOut: () => (isSignedIn = false),
  };
  patch(bar, topBar(frame));
  const withRole = (/** @type {Page} */ page) => ({
    ...page,
    body: [h("div.of-server", {}, standbyBanner(me), refusedConfigBanner(me, path === "server")), page.body],
  });
  if (path === "fleet") return withRole(await fleetPage(me, clusters.items));
  if (path === "server") return withRole(await serverPage(me, clusters.items));
  if (path === "menu") return withRole(menuPage(frame));
  if (!cluster) {
    const why = named
      ? `There is no cluster named “${named}”.`
      : prose("Start the server with `--bootstrap-server`, or add a cluster to its config.");
    return withRole({ title: "No cluster", body: [heading("No cluster"), empty(why)] });
  }
  const [, , list, one] = PAGES.find(([own]) => own === path) ?? [];
  const page = argument ? one : list;
  if (!page) throw new ApiError(404, "The console has no such page.");
  const drawn = await page({
    me: frame.me,
    cluster,
    argument,
    base: `/clusters/${encodeURIComponent(cluster.name)}`,
  });
  // A run or a job is found by its name alone. The bar and the page's links must not name another cluster.
  const own = clusters.items.find(({ name }) => name === drawn.cluster);
  if (own && own !== cluster && location.hash === address) route.set({ cluster: own.name });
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

// The list of runs, and a run in one line.

import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { paged, table } from "../table.js";
import { ago, badge, bar, button, heading, picker } from "../widgets.js";

/** @type {RunState[]} */
const STATES = [
  "queued",
  "running",
  "waiting",
  "awaiting-approval",
  "paused",
  "cleaning-up",
  "succeeded",
  "failed",
  "cancelled",
  "skipped",
];

/** @param {RunSummary} run */
export function runName(run) {
  return `${run.job ?? run.policy} #${run.id}`;
}

/** @param {RunSummary} run */
export function runBadges(run) {
  return [badge(run.state), run.dry_run && badge("dry run", "plain")];
}

/** By bytes where the policy counts them. @param {RunSummary} run */
export function progressBar(run) {
  const { bytes_done, bytes_total, done, total } = show.asObject(run.progress);
  const [part, whole] = (bytes_total ? [bytes_done, bytes_total] : [done, total]).map(show.asNumber);
  return bar("Progress", part, whole, run.state === "paused" ? "warn" : "busy");
}

/** @param {RunSummary} run */
export function latestWord(run) {
  // The reason for a pause is often only who asked for it.
  const reason =
    run.state === "paused" && run.reason?.startsWith("by ") ? `paused ${run.reason}` : run.reason;
  const message = show.asText(show.asObject(run.progress).message);
  return run.error?.message ?? reason ?? (run.finished_at ? "" : message);
}

/** @param {RunSummary} run */
export function runLine(run) {
  const left = show.asNumber(show.asObject(run.progress).seconds_left);
  const when = left != null && run.state === "running" ? `${show.duration(left)} left` : ago(run.created_at);
  const name = h("a", { href: route.to("runs", run.id) }, h("strong", {}, runName(run)));
  const top = h("div.row", {}, name, runBadges(run), h("small.muted.push", {}, when));
  return h(
    "div.item",
    { "data-key": run.id },
    top,
    !run.finished_at && progressBar(run),
    h("p.muted", {}, show.sentence(latestWord(run))),
  );
}

/** @param {Context} context @returns {Promise<Page>} */
export async function runsPage({ cluster }) {
  const state = STATES.find((each) => each === route.param("state")) ?? "";
  const job = route.param("job");
  const { items, pager } = await paged("/runs", { cluster: cluster.name, state, job });
  const filters = [
    job && button(`Only ${job} ✕`, () => route.set({ job: null, page: null })),
    picker(
      "State",
      "state",
      [["", "Every state"], ...STATES.map((each) => [each, show.sentence(show.words(each))])],
      state,
      { page: null },
    ),
  ];
  const list = table(
    items,
    [
      ["Run", (run) => h("a.whole", { href: route.to("runs", run.id) }, runName(run))],
      ["State", (run) => h("div.row.whole", {}, runBadges(run))],
      ["Policy", (run) => h("span.whole", {}, run.policy)],
      ["Started by", (run) => run.requested_by ?? run.trigger],
      ["Created", (run) => ago(run.created_at)],
      [">Took", (run) => show.elapsed(run.started_at, run.finished_at)],
      ["Note", (run) => h("span.muted.clip", { title: latestWord(run) }, latestWord(run))],
    ],
    state || job ? "No run matches." : "Nothing has run yet. Start a run from the Jobs page.",
  );
  return {
    title: "Runs",
    body: [heading("Runs", null, "Newest first.", filters), h("div.card", {}, list, pager)],
  };
}

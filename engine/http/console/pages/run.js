// One run: what became of it, how far it has come, and what it did.

import { download, get, ifPrompt } from "../api.js";
import { attempt } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { paged } from "../table.js";
import { ago, button, card, folded, heading, link, mayOperate, onCluster } from "../widgets.js";
import { actionTable, leaseCard, logLines, moveTable } from "./journal.js";
import { previewCards } from "./preview.js";
import { controls } from "./run-controls.js";
import { outcomeOf, situation } from "./run-outcome.js";
import { progress } from "./run-progress.js";
import { runBadges, runName } from "./runs.js";
import { throttleCard } from "./throttle.js";

/** @type {Record<Run["trigger"], string>} */
const TRIGGERS = {
  schedule: "on schedule",
  http: "through the API",
  cli: "on the command line",
  event: "by an event",
  rollback: "as a rollback",
};

/** @param {Context} context @returns {Promise<Page>} */
export async function runPage({ me, argument }) {
  /** @type {RunPath} */
  const path = `/runs/${encodeURIComponent(argument)}`;
  const run = await get(path, { actions: 0 });
  /** @type {ClusterPath} */
  const base = `/clusters/${encodeURIComponent(run.cluster)}`;
  const hasThrottles = Boolean(route.param("throttles"));
  const [cluster, outcome, moves, actions, wholeLog, files, leases] = await Promise.all([
    get("/clusters").then(({ items }) => items.find(({ name }) => name === run.cluster)),
    outcomeOf(run, path),
    paged(`${path}/moves`, {}, "moves", 10),
    paged(`${path}/actions`, { without: hasThrottles ? undefined : "throttle" }, "actions", 15),
    route.param("whole") ? paged(`${path}/events`, {}, "log", 200) : null,
    get(`${path}/files`),
    run.action_count > 0 && !run.dry_run ? ifPrompt(`${base}/leases`) : null,
  ]);
  const throttle = !run.dry_run && (await throttleCard(run, moves.items));
  const meHere = onCluster(me, run.cluster);
  const awaitsApproval = run.state === "awaiting-approval";
  const logSwitch = button(wholeLog ? "Show the last lines" : "Show from the start", () =>
    route.set({ whole: wholeLog ? null : 1, log: null }),
  );
  const save = (/** @type {{name: string}} */ { name }) =>
    button(`Download ${name}`, () =>
      attempt(`download ${name}`, () => download(`${path}/files/${encodeURIComponent(name)}`, name)),
    );
  // A name with a slash is one part of something that the policy keeps for itself.
  const documents = files.items.filter(({ name }) => !name.includes("/"));
  // Each part has a place of its own, so that one which comes or goes does not redraw those after it.
  const parts = [
    situation(run, outcome, meHere, cluster),
    run.preview &&
      (awaitsApproval || run.dry_run) &&
      previewCards(
        run.preview,
        run.throttle_bounds,
        awaitsApproval ? "What you would approve" : "What it would do",
      ),
    !run.finished_at && !awaitsApproval && progress(run),
    throttle,
    moves.items.length > 0 && card("Moves", [moveTable(moves.items), moves.pager]),
    leases && leaseCard("Leases", leases, (lease) => lease.run === run.id),
    run.action_count > 0 &&
      card(
        run.dry_run ? "Changes that it would make" : "Changes",
        [actionTable(actions.items, run.dry_run), actions.pager],
        "throttle" in run.grants &&
          button(hasThrottles ? "Hide throttle changes" : "Show throttle changes", () =>
            route.set({ throttles: hasThrottles ? null : 1, actions: null }),
          ),
      ),
    card(
      run.dry_run ? "Log of the simulation" : "Log",
      [logLines(wholeLog?.items ?? run.log), wholeLog?.pager],
      run.log.length > 0 && logSwitch,
    ),
    card("Details", [
      folded("Settings", run.settings),
      run.report != null && folded("Report", run.report),
      h("div.row", {}, documents.slice(0, 20).map(save)),
    ]),
  ];
  const top = heading(
    runName(run),
    runBadges(run),
    origin(run),
    mayOperate(meHere) && !run.finished_at && controls(run, path, meHere),
  );
  return {
    title: runName(run),
    cluster: run.cluster,
    body: [top, parts.map((part) => h("div", {}, part))],
    refreshMs: run.finished_at ? 15_000 : awaitsApproval ? 3000 : 1000,
  };
}

/** @param {Run} run */
function origin(run) {
  return [
    run.job && [link("jobs", run.job, `Job ${run.job}`), " · "],
    `${run.policy}${run.continued_as && run.continued_as.policy !== run.policy ? `, then ${run.continued_as.policy},` : ""} on ${run.cluster} · `,
    run.requested_by
      ? `asked for by ${run.requested_by} `
      : `started ${run.event ? `because ${run.event},` : TRIGGERS[run.trigger]} `,
    ago(run.created_at),
    run.approved_by && ` · approved by ${run.approved_by}`,
    run.approval_comment && `: “${run.approval_comment}”`,
    run.rollout && [" · ", link("rollouts", run.id, "part of a rollout")],
    run.finished_at &&
      run.started_at &&
      !run.dry_run &&
      ` · took ${show.elapsed(run.started_at, run.finished_at)}`,
    run.rollback_of && [" · rolls back ", link("runs", run.rollback_of, `run ${run.rollback_of}`)],
    run.retry_of && [" · follows ", link("runs", run.retry_of, `run ${run.retry_of}`)],
  ];
}

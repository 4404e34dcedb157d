// The runs that one start of a job has made, one for each cluster, by stage.

import { ApiError, get } from "../api.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { table } from "../table.js";
import { ago, badge, banner, card, heading, link, prose, toneOf } from "../widgets.js";
import { rolloutRule } from "./job.js";
import { progressBar, runBadges } from "./runs.js";

/** The argument is any of its runs. @param {Context} context @returns {Promise<Page>} */
export async function rolloutPage({ argument }) {
  const named = await get(`/runs/${encodeURIComponent(argument)}/summary`);
  const { job, rollout } = named;
  if (!job || !rollout)
    throw new ApiError(404, `Run ${named.id} is not part of a rollout over several clusters.`);
  const size = Number(rollout.last) - Number(rollout.first) + 1;
  const { items } = await get("/runs", { job, cursor: `${Number(rollout.last) + 1}`, limit: size });
  const runs = items.filter((run) => run.rollout?.first === rollout.first).toReversed();
  const states = [...new Set(runs.map((run) => run.state))].map((state) =>
    badge(`${runs.filter((run) => run.state === state).length} ${show.words(state)}`, toneOf(state)),
  );
  const title = `Rollout of ${job}`;
  const detail = [
    link("jobs", job, "The job"),
    " was started ",
    ago(named.created_at),
    `. ${rolloutRule(rollout.max_parallel, rollout.stop_on_failure)}`,
  ];
  const missing =
    runs.length < size &&
    banner(
      "plain",
      `Only ${runs.length} of its ${size} runs are shown. You may not see the others, or they have left the history.`,
    );
  return {
    title,
    body: [heading(title, states, detail), h("div", {}, missing), card("Runs", runTable(runs))],
    cluster: named.cluster,
  };
}

/** @param {RunSummary[]} runs */
function runTable(runs) {
  return table(runs, [
    ["Stage", (run) => (run.rollout?.stage ?? 0) + 1],
    [
      "Cluster",
      (run) =>
        h(
          "a",
          { href: route.to("runs", run.id, { cluster: run.cluster }) },
          h("strong", {}, run.cluster),
          ` #${run.id}`,
        ),
    ],
    [
      "State",
      (run) =>
        h("div.pair", {}, h("div.row", {}, runBadges(run)), run.state === "running" && progressBar(run)),
    ],
    [">Took", (run) => show.elapsed(run.started_at, run.finished_at)],
    ["Note", (run) => h("span.muted", {}, prose(show.sentence(run.error?.message ?? run.reason ?? "")))],
  ]);
}

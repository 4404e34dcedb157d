// One job: when it starts, what it may do, and how its last runs went.

import { ApiError, get, orError } from "../api.js";
import { h } from "../dom.js";
import { commas, explainedBanner, factList } from "../explain.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { askToRunJob } from "../start.js";
import { table } from "../table.js";
import { ago, badge, button, card, folded, heading, link, mayOperate, prose } from "../widgets.js";
import { runBadges, runName } from "./runs.js";

/** @param {Context} context @returns {Promise<Page>} */
export async function jobPage({ me, cluster, argument }) {
  const job = await get(`/jobs/${encodeURIComponent(argument)}`);
  const answer = await orError(get(`/policies/${encodeURIComponent(job.policy)}`));
  const policy = answer instanceof ApiError ? null : answer;
  const fault = answer instanceof ApiError ? answer.message : answer.quarantined;
  const here = job.clusters?.includes(cluster.name) ? cluster.name : job.cluster;
  const start =
    here === cluster.name &&
    !fault &&
    mayOperate(me) &&
    button("Run…", () => askToRunJob({ me, cluster }, job), "primary");
  const body = [
    heading(
      job.name,
      null,
      prose(`Runs the policy ${job.policy}. ${policy?.description?.description ?? ""}`),
      start,
    ),
    h("div", {}, fault && explainedBanner("bad", "This job cannot start.", prose(show.sentence(fault)))),
    h("div.columns", {}, card("When it starts", starts(job)), card("What it may do", rights(job))),
    h("div", {}, (job.clusters ?? []).length > 1 && card("Clusters", stages(job))),
    card(
      "Recent runs",
      recentRuns(job),
      h("a", { href: route.to("runs", "", { job: job.name }) }, `All its runs on ${here}`),
    ),
    card("Settings", [
      Object.keys(show.asObject(job.settings)).length > 0 && folded("As the config sets them", job.settings),
      h("p.muted", {}, triggerRule(job.trigger_settings)),
    ]),
  ];
  return { title: job.name, body, cluster: here };
}

/** @param {Job} job */
function starts(job) {
  const { schedule, events = [], next_starts: next } = job;
  const times = next
    .slice(0, 3)
    .map((time) => h("div", {}, show.clock(time, { day: true }), " · ", ago(time)));
  return factList([
    ["Schedule", schedule ? [h("code", {}, schedule), ` (${job.timezone})`] : "None"],
    Boolean(schedule || next.length) && [
      "Next starts",
      next.length ? times : "None was found inside its windows",
    ],
    events.length > 0 && ["Events", events.join(", ")],
    events.length > 0 && ["Hold", `An event must last ${show.duration(job.hold_secs)} first`],
    events.length > 0 && ["Cool-down", `At least ${show.duration(job.cool_down_secs)} between two starts`],
    Boolean(job.on_region_change) && ["Regions", "It also starts when they change"],
    [
      "Windows",
      [
        job.windows === "always" ? "Always open" : job.windows,
        " ",
        !job.window_open && badge("closed now", "warn"),
      ],
    ],
  ]);
}

/** @param {Job} job */
function rights(job) {
  const {
    approval_on: approved = [],
    second_person_on: strict = [],
    relax = [],
    accept_offline: offline = [],
  } = job;
  const { hooks, ...kinds } = job.effective_grants ?? job.grants;
  const grants = Object.entries(kinds).map(([kind, topics]) =>
    topics.includes("*") ? kind : `${kind} (only ${topics.join(", ") || "no topic"})`,
  );
  const where = (/** @type {string[]} */ names) =>
    names.length === job.clusters?.length ? "" : ` on ${names.join(", ")}`;
  const approval = [
    `Needed${where(approved)}, before a run's first change.`,
    strict.length > 0 && ` A second person must give it${where(strict)}.`,
  ];
  return factList([
    ["Grants", grants.join(", ") || "None: it changes nothing in Kafka"],
    hooks != null && ["Hooks", hooks.join(", ")],
    ["Approval", approved.length ? approval : "Not required by the job"],
    relax.length > 0 && ["Guardrails lifted", relax.map((rule) => [badge(rule, "warn"), " "])],
    offline.length > 0 && ["May take offline", offline.join(", ")],
  ]);
}

/** @param {Job} job */
function stages({ stages: all = [], max_parallel_clusters: atOnce, stop_on_failure: stops }) {
  const named = (/** @type {string[]} */ names) =>
    commas(names.map((name) => h("a", { href: route.to("cluster", "", { cluster: name }) }, name)));
  return [
    factList(all.map((names, at) => [`Stage ${at + 1}`, named(names)])),
    h("p.muted", {}, rolloutRule(atOnce ?? 1, Boolean(stops))),
  ];
}

/** @param {number} atOnce @param {boolean} stopsOnFailure */
export function rolloutRule(atOnce, stopsOnFailure) {
  const failure = stopsOnFailure
    ? "If a run fails or is cancelled, the clusters that have not begun are skipped."
    : "A run that fails does not stop the others.";
  return `It works on ${show.counted(atOnce, "cluster")} at a time, and a stage begins when the one before has ended. ${failure}`;
}

/** @param {Job} job */
function recentRuns(job) {
  return table(
    job.recent_runs,
    [
      ["Run", (run) => h("a", { href: route.to("runs", run.id, { cluster: run.cluster }) }, runName(run))],
      ["State", (run) => h("div.row", {}, runBadges(run))],
      ["Cluster", (run) => [run.cluster, run.rollout && [" · ", link("rollouts", run.id, "rollout")]]],
      ["Started by", (run) => run.requested_by ?? run.event ?? run.trigger],
      ["Created", (run) => ago(run.created_at)],
      ["Note", (run) => h("span.muted.clip", {}, run.error?.message ?? run.reason)],
    ],
    "It has not run yet.",
  );
}

/** @param {string[]} allowed */
function triggerRule(allowed) {
  if (allowed.length === 0) return "A run that is started by hand cannot change any setting.";
  return `A run that is started by hand may change ${allowed.includes("*") ? "any setting" : allowed.join(", ")}.`;
}

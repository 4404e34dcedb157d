// What became of a run, or what holds it up, and where to go from there.

import { ApiError, get, orError, post } from "../api.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { askToRun, askToStart, checkbox, holdUps } from "../start.js";
import { badge, banner, button, link, mayOperate, prose, toneOf } from "../widgets.js";
import { latestWord, runName } from "./runs.js";

/** @typedef {Schemas["RunOutcome"]} Outcome */

/** The server reads the run's whole journal for an outcome, so a long one is asked for seldom. */
const LONG_JOURNAL = 5000;
const LONG_JOURNAL_MS = 60_000;
let last = { run: "", at: 0, outcome: /** @type {Outcome | ApiError | null} */ (null) };

/** Null until the run has ended. @param {Run} run @param {RunPath} path */
export async function outcomeOf(run, path) {
  if (!run.finished_at) return null;
  const isKept =
    last.run === run.id && run.action_count > LONG_JOURNAL && Date.now() - last.at < LONG_JOURNAL_MS;
  if (!isKept) last = { run: run.id, at: Date.now(), outcome: await orError(get(`${path}/outcome`)) };
  return last.outcome;
}

/** @param {Run} run @param {Outcome | ApiError | null} outcome @param {Me} me @param {Maybe<Cluster>} cluster */
export function situation(run, outcome, me, cluster) {
  if (!outcome) return holdUp(run, cluster);
  const known = outcome instanceof ApiError ? null : outcome;
  const report = show.asObject(run.report);
  const summary = show.asText(report.summary);
  const cancel = run.log.findLast((line) => !line.from_policy && line.message.startsWith("cancelled by "));
  const what =
    run.error?.message ?? (run.state === "cancelled" ? cancel?.message : null) ?? run.reason ?? summary;
  const isWhole = run.state === "succeeded";
  const notes = show
    .asArray(report.notes)
    .map(show.asObject)
    .filter(({ message }) => message && !what.includes(show.asText(message)));
  const body = [
    run.dry_run && h("p", {}, h("strong", {}, "This was a dry run. Nothing was changed.")),
    what &&
      h(
        "p.lines",
        {},
        known?.label && h("strong", {}, `${show.sentence(known.label)}. `),
        prose(show.sentence(/[.\n]$|\n/.test(what) ? what : `${what}.`)),
      ),
    outcome instanceof ApiError && h("p", {}, `What it has done could not be read: ${outcome.message}`),
    !(isWhole && summary) && Boolean(known?.done.length) && h("p", {}, known?.done.join(" ")),
    notes
      .slice(0, 5)
      .map(({ message, remedy }) =>
        h("p.muted", {}, prose(`${show.sentence(show.asText(message))}. ${show.asText(remedy)}`)),
      ),
    known?.followed_by.map((later) =>
      h(
        "p",
        {},
        link("runs", later.id, runName(later)),
        later.rollback_of ? " rolls it back: " : " takes over from it: ",
        badge(later.state),
      ),
    ),
    known && cluster && mayOperate(me) && h("div.row", {}, nextSteps(run, known, { me, cluster })),
  ];
  return h(
    `section.banner.outcome.${isWhole && run.dry_run ? "plain" : toneOf(run.state)}`,
    { "aria-label": "Outcome" },
    body,
  );
}

/** @param {Run} run @param {Maybe<Cluster>} cluster */
function holdUp(run, cluster) {
  const why = (run.error || run.reason) && latestWord(run);
  const mover = cluster?.mover !== run.id && cluster?.mover;
  const ways = [
    run.error && run.reason && ` Now ${run.reason}.`,
    cluster?.frozen != null && [
      " ",
      h("a", { href: route.to("cluster", "", { cluster: run.cluster }) }, "Go to the freeze"),
    ],
    mover && [" ", link("runs", mover, `Go to run ${mover}`)],
  ];
  const startsLater = run.state === "queued" && run.start_at && `It starts at ${show.moment(run.start_at)}.`;
  if (!why) return startsLater && banner("plain", startsLater);
  return banner(run.error ? "bad" : "warn", prose(show.sentence(why)), ways);
}

/** @param {Run} run @param {Outcome} outcome @param {Pick<Context, "me" | "cluster">} where */
function nextSteps(run, { retry, rollback, has_changed: hasChanged, followed_by: later }, where) {
  const isTakenOver = later.some((it) => it.retry_of);
  const isRolledBack = later.some((it) => it.rollback_of && it.state === "succeeded");
  const text = run.dry_run
    ? run.error
      ? "Try again"
      : "Run for real"
    : hasChanged && !isRolledBack
      ? "Finish the rest"
      : "Try again";
  const isMistaken = run.error?.kind === "bad-settings" && !hasChanged;
  const edit = () =>
    askToStart(where, run.policy, {
      title: `Run ${run.policy} with other settings`,
      settings: show.asObject(run.settings),
      mayClear: true,
    });
  return [
    retry &&
      !isTakenOver &&
      !(isMistaken && !run.job) &&
      button(text, () => askRetry(run, text, retry, where.cluster), "primary"),
    retry &&
      !run.job &&
      !run.rollback_of &&
      !isTakenOver &&
      (run.error || run.dry_run) &&
      button("Change the settings", edit, isMistaken ? "primary" : ""),
    rollback && !isRolledBack && button("Roll back", () => askRollback(run, rollback, where.cluster)),
  ];
}

/** @param {Run} run @param {string} text @param {Schemas["Offer"]} offer @param {Cluster} cluster */
function askRetry(run, text, offer, cluster) {
  const approval = checkbox(!run.job);
  const changes = Object.keys(run.grants).length > 0;
  const rest = show.asObject(show.asObject(run.progress).rest);
  const effect =
    run.state === "succeeded"
      ? "A new run starts with the same settings. It reads the cluster afresh, so it may differ from this dry run if the cluster has changed."
      : "A new run starts with the same settings. It reads the cluster afresh, and does what is still to do.";
  const body = [
    changes && [holdUps(cluster), deadBrokers(cluster)],
    Object.entries(rest).map(([key, value]) =>
      h("p", {}, `Still to do: ${key} ${[value].flat().join(", ")}.`),
    ),
    changes &&
      !run.rollback_of &&
      h("label.row", {}, approval, "Show the changes and wait for approval first"),
  ];
  /** @type {import("../start.js").Send} */
  const send = (dry_run, headers) =>
    post(
      `/runs/${run.id}/retry`,
      { dry_run, needs_approval: changes && approval.checked && !dry_run },
      headers,
    );
  const way = { body, send, refused: offer.refused, dryRunRefused: offer.dry_run_refused };
  askToRun(`${text}: ${runName(run)}`, h("p", {}, effect), way, {
    text: run.dry_run ? "Run for real" : text,
    hasDryRun: run.state !== "succeeded",
  });
}

/** @param {Run} run @param {Schemas["Offer"]} offer @param {Cluster} cluster */
function askRollback(run, offer, cluster) {
  const effect =
    "A new run moves this run's partitions back to their former replicas, and undoes its cordons, configs and quotas. It leaves alone whatever has changed since. Deleted data does not come back.";
  /** @type {import("../start.js").Send} */
  const send = (dry_run, headers) => post(`/runs/${run.id}/rollback`, { dry_run }, headers);
  const way = {
    body: [holdUps(cluster), deadBrokers(cluster)],
    send,
    refused: offer.refused,
    dryRunRefused: offer.dry_run_refused,
  };
  askToRun(`Roll back ${runName(run)}`, h("p", {}, effect), way, { text: "Roll back", kind: "danger" });
}

/** @param {Cluster} cluster */
function deadBrokers({ brokers, live_brokers: live }) {
  const dead = (brokers ?? 0) - (live ?? 0);
  const are = `${show.counted(dead, "broker")} ${dead === 1 ? "is" : "are"} down`;
  return (
    dead > 0 && banner("warn", `${are}. A run that must move replicas there is refused, so start it first.`)
  );
}

// How far an unfinished run has come, by what its policy last reported.

import { h } from "../dom.js";
import * as show from "../format.js";
import { table } from "../table.js";
import { ago, badge, bar, card, stats } from "../widgets.js";
import { change } from "./journal.js";
import { progressBar } from "./runs.js";

const LATE_MS = 5000;

/** @type {Map<string, [string, Tone]>} The built-in policies' stages. */
const STAGES = new Map([
  ["check", ["checking the plan", "busy"]],
  ["copy", ["copying", "busy"]],
  ["trim", ["deleting old data", "warn"]],
  ["wait", ["waiting", "plain"]],
  ["stalled", ["stalled", "bad"]],
  ["cancel", ["cancelling", "warn"]],
  ["elect", ["electing leaders", "busy"]],
  ["settle", ["waiting for replicas to settle", "plain"]],
]);

/** @param {Json | undefined} name */
function stage(name) {
  const [text, tone] = STAGES.get(show.asText(name)) ?? [show.asText(name), "plain"];
  return badge(text, tone);
}

/** @param {Run} run */
export function progress(run) {
  const given = { ...show.asObject(run.progress) };
  // A step that waits for a dead broker reports nothing meanwhile.
  const lateSince =
    run.state === "running" && Date.now() - Date.parse(run.next_step_at ?? "") > LATE_MS && run.next_step_at;
  if (lateSince) ["bytes_per_sec", "seconds_left", "partitions"].forEach((key) => delete given[key]);
  const number = (/** @type {string} */ key) => show.asNumber(given[key]);
  const { min_bytes_per_sec: least, max_bytes_per_sec: most } = run.throttle_bounds;
  const bounds = [
    least != null && `at least ${show.rate(least)}`,
    most != null && `at most ${show.rate(most)}`,
  ]
    .filter(Boolean)
    .join(", ");
  const done = stats([
    ["Done", show.count(number("done")), `of ${show.count(number("total"))}`],
    ["Time so far", show.elapsed(run.started_at, null)],
  ]);
  const figures = stats([
    ["Partitions done", show.count(number("done")), `of ${show.count(number("total"))}`],
    ["Copied", show.bytes(number("bytes_done")), `of ${show.bytes(number("bytes_total"))}`],
    [
      "Copy rate",
      show.rate(number("bytes_per_sec")),
      bounds ? `over all brokers; each is throttled to ${bounds}` : "over all brokers",
    ],
    ["Time left", show.duration(number("seconds_left")), `${show.elapsed(run.started_at, null)} so far`],
  ]);
  const partitions = show.asArray(given.partitions).slice(0, 50).map(show.asObject);
  const brokers = (/** @type {Json | undefined} */ ids) => `[${show.asArray(ids).map(show.asNumber)}]`;
  const inFlight = table(partitions, [
    ["Partition", (row) => `${show.asText(row.topic)}-${show.asNumber(row.partition)}`],
    ["Replicas", (row) => change(brokers(row.from), brokers(row.to))],
    ["Stage", (row) => [stage(row.stage), " ", h("span.muted", {}, show.asText(row.message))]],
    [
      "Copied",
      (row) =>
        h(
          "div.share",
          {},
          bar("Copied", show.asNumber(row.bytes_done), show.asNumber(row.bytes_total)),
          show.bytes(show.asNumber(row.bytes_done)),
        ),
    ],
    [">Rate", (row) => show.rate(show.asNumber(row.bytes_per_sec))],
    [">Time left", (row) => show.duration(show.asNumber(row.seconds_left))],
  ]);
  const message = h(
    "p",
    {},
    show.sentence(
      show.asText(given.message) ||
        (run.dry_run
          ? "Simulating the run on a copy of the cluster."
          : "The policy has reported no progress yet."),
    ),
  );
  const body = [
    lateSince
      ? h("p", {}, "Its next report was due ", ago(lateSince), ". The cluster may be slow to answer.")
      : message,
    h("div.overall", {}, progressBar(run)),
    number("total") != null && (number("bytes_total") == null ? done : figures),
    partitions.length > 0 && h("div.short", {}, inFlight),
  ];
  return card("Progress", body, given.stage != null && stage(given.stage));
}

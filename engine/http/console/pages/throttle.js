// A run's throttle on one broker, beside what the run really copied, with the reason for each change.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { table } from "../table.js";
import { card, picker } from "../widgets.js";
import { change, settingOf } from "./journal.js";

/** @typedef {{time: number, broker: number, before: number | null, after: number | null, reason: Maybe<string>}} RateChange */

/** A run sets this together with the leader's rate, and to the same value. */
const RATE_KEY = "follower.replication.throttled.rate";
const MAX_REASONS = 200;

/** The changes of rate among the actions read so far. Each refresh reads on from there. */
let known = { run: "", cursor: 0, changes: /** @type {RateChange[]} */ ([]) };

/** @param {Run} run */
async function rateChanges(run) {
  const from = known.run === run.id ? known : { run: run.id, cursor: 0, changes: [] };
  const { items } = await get(`/runs/${run.id}/actions`, { cursor: String(from.cursor), limit: 10000 });
  const rate = (/** @type {unknown} */ value) => (value == null ? null : Number(value));
  const fresh = items.flatMap((action) => {
    const { at, before, after, reason, outcome } = action;
    const { key, broker } = settingOf(action);
    if (key !== RATE_KEY || broker == null || outcome === "failed") return [];
    return [{ time: Date.parse(at), broker, before: rate(before), after: rate(after), reason }];
  });
  known = { run: run.id, cursor: items.at(-1)?.seq ?? from.cursor, changes: [...from.changes, ...fresh] };
  return known.changes;
}

/** The rate between each two of the policy's reports of progress. @param {Run} run @returns {import("../chart.js").Point[]} */
function copyRates({ copied }) {
  /** @type {import("../chart.js").Point[]} */
  const rates = copied.slice(1).flatMap(({ at, bytes_done }, before) => {
    const [from, until] = [Date.parse(copied[before].at), Date.parse(at)];
    const rate = (Math.max(bytes_done - copied[before].bytes_done, 0) * 1000) / (until - from);
    return until > from
      ? [
          [from, rate],
          [until, rate],
        ]
      : [];
  });
  // The wait for an approval or a window would squeeze the rest into a corner.
  const first = rates.findIndex(([, rate]) => rate);
  return first < 0 ? [] : rates.slice(first);
}

/**
 * Nothing, for a run that has neither copied nor throttled.
 * @param {Run} run @param {Move[]} moves The broker whose throttle changed most is shown first, or else a destination of these.
 */
export async function throttleCard(run, moves) {
  const all = run.action_count > 0 ? await rateChanges(run) : [];
  const rates = copyRates(run);
  if (all.length === 0 && rates.length === 0) return null;
  const brokers = [...new Set(all.map(({ broker }) => broker))].sort((a, b) => a - b).map(String);
  const destinations = moves.flatMap(({ original, target }) => target.filter((id) => !original.includes(id)));
  const counts = new Map(brokers.map((id) => [id, all.filter((it) => String(it.broker) === id).length]));
  const often = (/** @type {string} */ id) => counts.get(id) ?? 0;
  const likeliest = [...destinations.map(String), ...brokers].sort((a, b) => often(b) - often(a));
  const broker = [route.param("broker"), ...likeliest].find((id) => brokers.includes(id)) ?? "";

  const changes = all.filter((each) => String(each.broker) === broker);
  /** @type {import("../chart.js").Point[]} */
  const points = changes.map(({ time, after }) => [time, after]);
  const last = changes.at(-1);
  if (last)
    points.push([Math.max(last.time, rates.at(-1)?.[0] ?? 0, run.finished_at ? 0 : Date.now()), last.after]);
  const drawn = chart("Throttle and copy rate", [
    { label: "Copied, over all brokers", color: 1, style: "area", steps: true, points: rates },
    { label: `Throttle on broker ${broker}`, color: 2, steps: true, points },
  ]);
  const side = (/** @type {number | null} */ rate) => (rate == null ? "none" : show.rate(rate));
  const reasons = table(
    changes.slice(-MAX_REASONS).toReversed(),
    [
      ["Time", ({ time }) => h("span.whole", {}, show.moment(time))],
      ["Throttle", ({ before, after }) => change(side(before), h("strong", {}, side(after)))],
      ["Why", ({ reason }) => reason],
    ],
    "It has set no throttle.",
  );
  const chooser =
    brokers.length > 1 &&
    picker(
      "Broker",
      "broker",
      brokers.map((id) => [id, `Broker ${id}`]),
      broker,
    );
  return card(
    "Throttle and copy rate",
    h("div.columns.inner", {}, drawn, h("div.short", {}, reasons)),
    chooser,
  );
}

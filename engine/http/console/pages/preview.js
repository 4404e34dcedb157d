// What a run would do: shown for a dry run, and before an approval.

import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { table } from "../table.js";
import { banner, bar, button, card, link, stats } from "../widgets.js";
import { actionTable, change, kindName } from "./journal.js";

const CHANGES_AT_A_TIME = 25;

/** @param {Preview} preview */
export function irreversible(preview) {
  const items = preview.irreversible.map((what) => h("li", {}, show.sentence(what)));
  return items.length > 0 && banner("bad", h("strong", {}, "This cannot be undone"), h("ul", {}, items));
}

/** `12 moves, 3 leader elections`. @param {Preview} preview */
export function actionCounts(preview) {
  const counts = Object.entries(preview.action_counts);
  return counts.map(([kind, count]) => show.counted(count, kindName(kind))).join(", ") || "no change";
}

/** @param {Preview} preview @param {Run["throttle_bounds"]} bounds The run's, now. @param {string} title */
export function previewCards(preview, bounds, title) {
  const isTimed = JSON.stringify(preview.throttle_bounds) === JSON.stringify(bounds);
  const most = bounds.max_bytes_per_sec;
  const unsized = preview.moves_of_unknown_size;
  const all = Object.values(preview.action_counts).reduce((sum, count) => sum + count, 0);
  const overview = [
    preview.error &&
      banner(
        "bad",
        h("strong", {}, "Its dry run failed, so these changes may be only the first. "),
        preview.error.message,
      ),
    irreversible(preview),
    stats([
      [
        "To copy",
        show.bytes(preview.bytes_to_copy),
        unsized > 0 && `and ${show.counted(unsized, "move")} of unknown size`,
        unsized > 0 && "warn",
      ],
      isTimed
        ? [
            "Would take",
            `${unsized > 0 ? "over " : ""}${show.duration(preview.duration_secs)}`,
            [
              most == null ? "as simulated" : `at no more than ${show.rate(most)} per broker`,
              preview.waits_for_window && ", with the wait for its window",
            ],
          ]
        : ["Would take", show.UNKNOWN, "not yet simulated with the new throttle"],
      ["Changes", show.count(all), actionCounts(preview)],
    ]),
    preview.brokers.length > 0 && brokerChanges(preview.brokers),
    preview.brokers.some(({ after }) => after.inbound_bytes_per_sec) && trafficChanges(preview),
    preview.dirs.length > 0 &&
      table(preview.dirs, [
        ["Broker", (dir) => link("brokers", dir.broker, `Broker ${dir.broker}`)],
        ["Directory", (dir) => dir.path],
        [">Data", (dir) => beforeAndAfter(dir.bytes_before, dir.bytes_after, show.bytes)],
      ]),
  ];
  const listed = Number(route.param("changes")) || CHANGES_AT_A_TIME;
  const more =
    listed < preview.changes.length &&
    h(
      "div.pager",
      {},
      h("span.muted", {}, `${show.count(listed)} of ${show.count(preview.changes.length)}`),
      button("Show more", () => route.set({ changes: listed * 4 })),
    );
  return [
    card(title, overview),
    preview.changes.length > 0 &&
      card("Changes to approve", [actionTable(preview.changes.slice(0, listed), true), more]),
  ];
}

/**
 * @param {number | null | undefined} before
 * @param {number | null | undefined} after
 * @param {(value: number) => string} format
 */
function beforeAndAfter(before, after, format) {
  const [old, now] = [before, after].map((value) =>
    typeof value === "number" ? format(value) : show.UNKNOWN,
  );
  return before === after ? h("span.muted", {}, now) : change(old, h("strong", {}, now));
}

/** @param {keyof Load} key @param {(value: number) => string} format */
const both =
  (key, format) =>
  (/** @type {BrokerChange} */ { before, after }) =>
    beforeAndAfter(before[key], after[key], format);

/** @param {Preview} preview */
function trafficChanges(preview) {
  const { worst_failure_before: today, worst_failure_after: worst } = preview;
  const across = [
    preview.replication_across_racks_bytes_per_sec_before,
    preview.replication_across_racks_bytes_per_sec_after,
  ];
  return [
    table(preview.brokers, [
      ["Broker", (broker) => link("brokers", broker.id, `Broker ${broker.id}`)],
      [">Leader traffic", both("leader_bytes_per_sec", show.rate)],
      [">Inbound", both("inbound_bytes_per_sec", show.rate)],
      [">Outbound", both("outbound_bytes_per_sec", show.rate)],
      [">After a loss", both("failover_bytes_per_sec", show.rate)],
      [">CPU", both("cpu_percent", show.percent)],
    ]),
    worst &&
      h(
        "p",
        {},
        `Worst failure: losing broker ${worst.lost} has broker ${worst.heir} send `,
        preview.partitions_of_unknown_traffic > 0 && "at least ",
        beforeAndAfter(today?.outbound_bytes_per_sec, worst.outbound_bytes_per_sec, show.rate),
      ),
    typeof preview.bytes_across_racks === "number" &&
      h(
        "p",
        {},
        `Across racks: ${show.bytes(preview.bytes_across_racks)} of the copies, and replication of `,
        beforeAndAfter(across[0], across[1], show.rate),
      ),
  ];
}

/** @param {BrokerChange[]} brokers */
function brokerChanges(brokers) {
  const largest = Math.max(
    1,
    ...brokers.flatMap(({ before, after }) => [before.size_bytes, after.size_bytes]),
  );
  return table(brokers, [
    ["Broker", (broker) => link("brokers", broker.id, `Broker ${broker.id}`)],
    ["Rack", (broker) => broker.rack ?? show.UNKNOWN],
    [">Replicas", both("replicas", show.count)],
    [">Leaders", both("leaders", show.count)],
    [">Data", both("size_bytes", show.bytes)],
    [
      "Before and after",
      ({ before, after }) =>
        h(
          "div.pair",
          {},
          bar("Data before", before.size_bytes, largest, "plain"),
          bar("Data after", after.size_bytes, largest),
        ),
    ],
    [">Receives", (broker) => show.bytes(broker.bytes_in)],
    [">Sends", (broker) => show.bytes(broker.bytes_out)],
  ]);
}

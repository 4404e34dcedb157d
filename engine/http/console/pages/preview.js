// What a run would do: shown for a dry run, and before an approval.

import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { table } from "../table.js";
import { banner, bar, button, card, link, stats } from "../widgets.js";
import { actionTable, change } from "./journal.js";

const CHANGES_AT_A_TIME = 25;

/** @param {Preview} preview */
export function irreversible(preview) {
  const items = preview.irreversible.map((what) => h("li", {}, show.sentence(what)));
  return items.length > 0 && banner("bad", h("strong", {}, "This cannot be undone"), h("ul", {}, items));
}

/** `12 reassign, 3 elect`. @param {Preview} preview */
export function actionCounts(preview) {
  return (
    Object.entries(preview.action_counts)
      .map(([kind, count]) => `${show.count(count)} ${kind}`)
      .join(", ") || "none"
  );
}

/** @param {Preview} preview @param {string} title */
export function previewCards(preview, title) {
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
      ["Would take", show.duration(preview.duration_secs), "as simulated"],
      ["Actions", show.count(all), actionCounts(preview)],
    ]),
    preview.brokers.length > 0 && brokerChanges(preview.brokers),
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
      card("Changes", [actionTable(preview.changes.slice(0, listed), true), more]),
  ];
}

/** @param {BrokerChange[]} brokers */
function brokerChanges(brokers) {
  const largest = Math.max(
    1,
    ...brokers.flatMap(({ before, after }) => [before.size_bytes, after.size_bytes]),
  );
  /** @param {keyof Load} key @param {(value: number) => string} format */
  const both =
    (key, format) =>
    (/** @type {BrokerChange} */ { before, after }) =>
      before[key] === after[key]
        ? h("span.muted", {}, format(after[key]))
        : change(format(before[key]), h("strong", {}, format(after[key])));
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

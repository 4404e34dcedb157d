// The partitions behind each count.

import { staleBanner } from "../age.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { paged, table } from "../table.js";
import { ago, badge, banner, button, empty, heading, link } from "../widgets.js";

/** @type {[state: PartitionState | "", label: string, count: keyof PartitionCounts, meaning: string][]} */
const STATES = [
  ["", "All", "all", "Every partition, by topic."],
  ["offline", "Offline", "offline", "These have no leader, so reads and writes fail."],
  [
    "under-min-isr",
    "Under min ISR",
    "under_min_isr",
    "These have fewer replicas in sync than min.insync.replicas, so writes with acks=all fail.",
  ],
  [
    "at-risk",
    "At min ISR",
    "at_risk",
    "These are under-replicated, and stop taking writes if one more replica fails.",
  ],
  ["under-replicated", "Under-replicated", "under_replicated", "These have a replica that is out of sync."],
  ["not-preferred", "Not on preferred leader", "not_preferred", "These are not led by their first replica."],
  ["moving", "Moving", "moving", "These are being reassigned."],
];

/**
 * @param {Child} text
 * @param {{only?: PartitionState, broker?: number, missing?: Maybe<string | number>, cluster?: string}} which
 */
export function partitionsLink(text, which) {
  // As text, since an address leaves out the number 0, which is a broker's id.
  const params = Object.entries(which).map(([key, value]) => [key, String(value ?? "")]);
  return h("a", { href: route.to("partitions", "", Object.fromEntries(params)) }, text);
}

/** @param {Partition} partition @param {number} id */
function replica({ leader, isr, adding, removing }, id) {
  const state = () => {
    if (adding.includes(id)) return badge(`${id} is being added`, "busy");
    if (!isr.includes(id)) return badge(`${id} is out of sync`, "warn");
    if (leader == null) return badge(`${id} was last in sync`, "bad");
    return badge(removing.includes(id) ? `${id} is leaving` : String(id), "plain");
  };
  return link("brokers", id, state());
}

/** @param {Partition} partition */
export function replicasCell(partition) {
  return h(
    "div.row",
    {},
    partition.replicas.map((id) => replica(partition, id)),
  );
}

/** @param {Partition} partition */
export function leaderCell({ leader }) {
  return leader == null ? badge("none", "bad") : link("brokers", leader, `Broker ${leader}`);
}

/** @type {import("../table.js").Column<Partition>[]} */
const COLUMNS = [
  ["Partition", (row) => h("span.clip", {}, link("topics", row.topic, `${row.topic}-${row.partition}`))],
  ["Leader", leaderCell],
  ["Replicas", replicasCell],
  [">Size", (row) => show.bytes(row.size_bytes), "size_bytes"],
  [">Produced", (row) => show.figure(row.bytes_in_per_sec), "bytes_in_per_sec"],
];

/** @param {Context} context @returns {Promise<Page>} */
export async function partitionsPage({ cluster, base }) {
  const [asked, broker, missing] = ["only", "broker", "missing"].map(route.param);
  const chosen = STATES.find(([state]) => state === asked);
  if (!chosen) throw new Error(`Partitions have no state “${asked}”.`);
  if (!/^\d*$/.test(broker)) throw new Error(`“${broker}” is not a broker's id.`);
  const [only, label, counted, meaning] = chosen;
  const which = { broker: broker ? Number(broker) : null, missing };
  const [counts, { items, pager }] = await Promise.all([
    get(`${base}/partitions/counts`, which),
    paged(`${base}/partitions`, { ...which, only, sort: route.param("sort") }),
  ]);
  const tabs = STATES.map(([state, text, key]) =>
    h(
      "a",
      {
        href: route.to("partitions", "", { only: state, broker, missing }),
        "aria-current": state === only && "true",
      },
      text,
      !cluster.error && [" ", h("strong", {}, show.count(counts[key]))],
    ),
  );
  const limits = [
    broker && button(`On broker ${broker} ✕`, () => route.set({ broker: null, page: null })),
    missing &&
      button(
        missing === "none" ? "With no replica out of sync ✕" : `Out of sync on broker ${missing} ✕`,
        () => route.set({ missing: null, page: null }),
      ),
  ];
  const cause = only === "moving" ? "the cluster's reassignments" : "min.insync.replicas of some topics";
  const unknown =
    counts[counted] == null &&
    banner("warn", `Kastellan cannot read ${cause}, so this list may be incomplete.`);
  const nothing = unknown
    ? "None are known."
    : `The last sample had none${broker || missing ? " that match" : ""}.`;
  const title = only ? `Partitions: ${label[0].toLowerCase()}${label.slice(1)}` : "Partitions";
  const body = [
    heading(
      title,
      null,
      [meaning, cluster.sampled_at && [" Sampled ", ago(cluster.sampled_at), "."]],
      limits,
    ),
    h("div", {}, staleBanner(cluster), unknown),
    h("div.tabs", {}, tabs),
    h("div.card", {}, items.length > 0 ? table(items, COLUMNS) : empty(nothing), pager),
  ];
  return { title, body };
}

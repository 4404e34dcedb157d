// Consumer groups and their lag: all of them, those of one topic, and one group's partitions.

import { sampleAge, staleBanner } from "../age.js";
import { orError } from "../api.js";
import { atLeast, nameCell, nameTitle } from "../cells.js";
import { chart, sampled, span } from "../chart.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { paged, searchBox, searched, table } from "../table.js";
import { badge, banner, card, heading, link, stats, unlessError } from "../widgets.js";

/** @template T @typedef {import("../table.js").Column<T>} Column */
/** @typedef {Group | Schemas["GroupTopic"]} Lagging */

const MOST_TOPICS_IN_A_ROW = 3;
const LOST_HELP = "Records that were deleted before the group read them";

/** @param {Lagging} row */
function lag({ lag_at_least: known, unknown_partitions: unknown, uncommitted_partitions: uncommitted }) {
  return known == null ? "unknown" : atLeast(show.count(known), unknown + uncommitted > 0);
}

/** With the partitions that it leaves out. @param {Lagging} row */
function lagCell(row) {
  const { unknown_partitions: unknown, uncommitted_partitions: uncommitted } = row;
  return h(
    "div.stack",
    {},
    h("span", {}, lag(row)),
    unknown > 0 && badge(`${show.counted(unknown, "partition")} unknown`, "bad"),
    uncommitted > 0 && badge(`${show.count(uncommitted)} without a commit`, "plain"),
  );
}

/** @param {Lagging} row */
function lost(row) {
  return row.lost_at_least ? atLeast(show.count(row.lost_at_least), row.lost == null) : show.count(row.lost);
}

/** @param {Lagging} row */
function lostCell(row) {
  return row.lost_at_least ? h("span.badge.bad", {}, lost(row)) : lost(row);
}

/** @param {Group} group */
function state(group) {
  return group.state && badge(group.state, group.state === "Stable" ? "good" : "plain");
}

/** Those that the search names come first, so that the row shows why it was found. @param {Group} group */
function topicsCell({ topics }) {
  const search = route.param("search").trim().toLowerCase();
  const rank = (/** @type {{topic: string}} */ { topic }) =>
    Number(topic.toLowerCase() === search) + Number(topic.toLowerCase().includes(search));
  const listed = topics.toSorted((a, b) => rank(b) - rank(a)).slice(0, MOST_TOPICS_IN_A_ROW);
  const more = topics.length - listed.length;
  return h(
    "div.stack",
    {},
    listed.map(({ topic }) => nameCell(topic, "topics")),
    more > 0 && `and ${show.count(more)} more`,
  );
}

/** @type {Column<Group>[]} */
const GROUP_COLUMNS = [
  ["Group", (row) => nameCell(row.id, "groups"), "id"],
  [">Lag", lagCell, "lag", "Records that the group has not read yet"],
  [">Lost", lostCell, "lost", LOST_HELP],
  ["State", state, "state"],
  [">Members", (row) => show.count(row.members), "members"],
  ["Protocol", (row) => row.protocol, "protocol"],
];

/** @param {Context} context @returns {Promise<Page>} */
export async function groupsPage({ cluster, base }) {
  const list = await orError(
    searched(
      `${base}/groups`,
      [...GROUP_COLUMNS, ["Topics", topicsCell]],
      "The cluster has no consumer groups.",
      "-lag",
    ),
  );
  const detail = [!route.param("sort") && "Those furthest behind come first. ", sampleAge(cluster)];
  const body = [
    heading("Consumer groups", null, detail, searchBox("Search by group or topic")),
    staleBanner(cluster),
    h(
      "div.card",
      {},
      unlessError(list, (drawn) => drawn),
    ),
  ];
  return { title: "Consumer groups", body };
}

/** The groups that read a topic, with their lag on it. @param {ClusterPath} base @param {string} topic */
export async function readersCard(base, topic) {
  const list = await orError(
    paged(`${base}/topics/${encodeURIComponent(topic)}/groups`, { sort: "-lag" }, "groups", 10),
  );
  // The address holds one order, and on a topic's page that is its partitions'.
  const columns = GROUP_COLUMNS.map(
    ([title, cell, , help]) => /** @type {Column<Group>} */ ([title, cell, undefined, help]),
  );
  return card(
    "Consumer groups",
    unlessError(list, ({ items, pager }) => [
      table(items, columns, "No consumer group reads this topic."),
      pager,
    ]),
  );
}

/** @param {GroupPartition} row */
function partitionLag(row) {
  if (row.lag != null) return show.count(row.lag);
  if (row.leader == null) return badge("offline", "bad");
  return row.committed_offset == null ? badge("no commit", "plain") : badge("unknown", "bad");
}

/** @type {Column<GroupPartition>[]} */
const PARTITION_COLUMNS = [
  ["Topic", (row) => nameCell(row.topic, "topics"), "topic"],
  [">Partition", (row) => row.partition, "partition"],
  [">Lag", partitionLag, "lag"],
  [">Committed offset", (row) => show.count(row.committed_offset), "committed_offset"],
  [">End offset", (row) => show.count(row.end_offset), "end_offset"],
  [
    ">Lost",
    (row) => (row.lost ? badge(show.count(row.lost), "bad") : show.count(row.lost)),
    "lost",
    LOST_HELP,
  ],
  [
    "Leader",
    (row) =>
      row.leader == null ? "none" : h("span.whole", {}, link("brokers", row.leader, `Broker ${row.leader}`)),
    "leader",
  ],
];

/** Why the lag is not the whole lag. @param {Group} group */
function gaps({ unknown_partitions: unknown, uncommitted_partitions: uncommitted }) {
  return [
    unknown > 0 &&
      banner(
        "bad",
        h("strong", {}, `The lag of ${show.counted(unknown, "partition")} is unknown. `),
        "Kafka gives no end offset for a partition that is offline, or whose leader does not answer.",
      ),
    uncommitted > 0 &&
      banner(
        "plain",
        h("strong", {}, `The group has no commit on ${show.counted(uncommitted, "partition")}. `),
        "The lag does not count the records there.",
      ),
  ];
}

/** @param {Context} context @returns {Promise<Page>} */
export async function groupPage({ cluster, base, argument: id }) {
  const { secs, control } = span("3600");
  const search = route.param("search");
  const [{ items, pager, answer }, history] = await Promise.all([
    paged(`${base}/lag`, { group: id, search, sort: route.param("sort") }),
    sampled(
      base,
      { metric: "group.lag", subject: id, last_secs: secs },
      { label: "Lag on partitions with a commit", color: 1, style: "area" },
    ),
  ]);
  const { group } = answer;
  const byTopic = group.topics.toSorted((a, b) => (b.lag_at_least ?? 0) - (a.lag_at_least ?? 0));
  const topics = table(byTopic, [
    ["Topic", (row) => nameCell(row.topic, "topics")],
    [">Lag", lagCell],
    [">Lost", lostCell, undefined, LOST_HELP],
  ]);
  const ifEmpty = search
    ? `Nothing matches “${search}”.`
    : "The group has no commits, and no topic that Kafka shows.";
  const body = [
    heading(nameTitle(id), state(group), [sampleAge(cluster), " ", link("groups", "", "All groups")]),
    staleBanner(cluster),
    h("div", {}, gaps(group)),
    stats([
      ["Lag", lag(group), "records not read yet"],
      ["Lost", lost(group), "records deleted before they were read", Boolean(group.lost_at_least) && "bad"],
      ["Members", show.count(group.members), `${group.protocol} protocol`],
    ]),
    h("div", {}, byTopic.length > 1 && card("Topics", h("div.short", {}, topics))),
    card(
      "Partitions",
      [table(items, PARTITION_COLUMNS, ifEmpty), pager],
      searchBox("Search by topic or partition"),
    ),
    card("Lag over time", chart("The group's lag", [history], show.count), control),
  ];
  return { title: id, body };
}

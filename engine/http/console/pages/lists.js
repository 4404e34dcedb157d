// Topics and their partitions: lists that the server searches, sorts and pages.

import { sampleAge, staleBanner } from "../age.js";
import { get, orError } from "../api.js";
import { atLeast, nameCell, nameTitle } from "../cells.js";
import { chart, sampled, span } from "../chart.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import { searchBox, searched } from "../table.js";
import { badge, banner, card, heading, link, stats, unlessError } from "../widgets.js";
import { readersCard } from "./groups.js";
import { leaderCell, replicasCell } from "./partitions.js";

/** @template T @typedef {import("../table.js").Column<T>} Column */

/** The server truncates a percentage, so 0 may stand for a few. @param {number} percent @param {number} count */
function share(percent, count) {
  return percent === 0 && count > 0 ? "<1%" : show.percent(percent);
}

/** @param {number} percent @param {number} brokers */
function skew(percent, brokers) {
  return brokers > 0 ? badge(share(percent, brokers), "warn") : share(percent, brokers);
}

/** @param {number} count @param {Topic} topic */
function amiss(count, { partitions }) {
  return count > 0 ? badge(`${show.count(count)} of ${show.count(partitions)}`, "warn") : 0;
}

/** @param {Topic} topic */
function badges({ internal, offline_partitions: offline, moving_partitions: moving }) {
  return [
    internal && badge("internal"),
    offline > 0 && badge(`${show.count(offline)} offline`, "bad"),
    Boolean(moving) && badge(`${show.count(moving)} moving`, "busy"),
  ];
}

/** @param {Topic} topic */
function size(topic) {
  return atLeast(show.bytes(topic.size_bytes_at_least), topic.size_bytes == null);
}

/** @param {Topic} topic */
function replicationFactor({ min_replication_factor: least, max_replication_factor: most }) {
  return least < most ? `${least} to ${most}` : most;
}

/** @type {Column<Topic>[]} */
const TOPIC_COLUMNS = [
  ["Topic", (row) => h("div.stack", {}, nameCell(row.name, "topics"), badges(row)), "name"],
  [">Size", size, "size_bytes", "Of one replica of each partition"],
  [">Produced", (row) => show.figure(row.bytes_in_per_sec), "bytes_in_per_sec"],
  [">Partitions", (row) => show.count(row.partitions), "partitions"],
  [">Under-replicated", (row) => amiss(row.under_replicated_partitions, row), "under_replicated_partitions"],
  [
    ">Not preferred",
    (row) => amiss(row.not_preferred_partitions, row),
    "not_preferred_partitions",
    "Partitions that are not led by their first replica",
  ],
  [">Replicas", replicationFactor, "replication_factor", "The replication factor"],
  [
    ">Spread",
    (row) => share(row.spread_percent, row.brokers),
    "spread_percent",
    "The share of live brokers that hold the topic",
  ],
  [
    ">Skew",
    (row) => skew(row.skew_percent, row.skewed_brokers),
    "skew_percent",
    "The share of its brokers with more than their share of replicas",
  ],
  [
    ">Leader skew",
    (row) => skew(row.leader_skew_percent, row.leader_skewed_brokers),
    "leader_skew_percent",
    "The share of its brokers with more than their share of leaders",
  ],
];

/** @param {Cluster} cluster */
function warnings(cluster) {
  const movesAreHidden = cluster.sampled_at != null && cluster.moving_partitions == null;
  const text =
    "The cluster does not list its reassignments, so a partition may be moving without a mark here.";
  return [staleBanner(cluster), h("div", {}, movesAreHidden && banner("warn", text))];
}

/** @param {Context} context @returns {Promise<Page>} */
export async function topicsPage({ cluster, base }) {
  const list = await orError(searched(`${base}/topics`, TOPIC_COLUMNS, "The cluster has no topics."));
  const detail = cluster.sampled_at && [
    `${show.counted(cluster.topics, "topic")} with ${show.counted(cluster.partitions, "partition")}. `,
    sampleAge(cluster),
  ];
  return {
    title: "Topics",
    body: [
      heading("Topics", null, detail, searchBox("Search topics")),
      warnings(cluster),
      h(
        "div.card",
        {},
        unlessError(list, (drawn) => drawn),
      ),
    ],
  };
}

/** @type {Column<Partition>[]} */
const PARTITION_COLUMNS = [
  ["Partition", (row) => row.partition, "partition"],
  ["Leader", leaderCell, "leader"],
  ["Replicas", replicasCell],
  [">Size", (row) => show.bytes(row.size_bytes), "size_bytes"],
  [">First offset", (row) => show.count(row.start_offset), "start_offset"],
  [">End offset", (row) => show.count(row.end_offset), "end_offset"],
  [">Produced", (row) => show.figure(row.bytes_in_per_sec), "bytes_in_per_sec"],
];

/** @param {Topic} topic */
function figures(topic) {
  const { offline_partitions: offline, under_replicated_partitions: behind } = topic;
  return stats([
    ["Partitions", show.count(topic.partitions), `replication factor ${replicationFactor(topic)}`],
    ["Offline", show.count(offline), "partitions", offline > 0 && "bad"],
    ["Under-replicated", show.count(behind), "partitions", behind > 0 && "warn"],
    ["Size", size(topic), "of one replica of each partition"],
    [
      "Produced",
      show.figure(topic.bytes_in_per_sec),
      `${show.figure(topic.messages_in_per_sec, show.count)} messages/s`,
    ],
  ]);
}

/** @param {Context} context @returns {Promise<Page>} */
export async function topicPage({ cluster, base, argument: name }) {
  const { secs, control } = span("3600");
  const query = { subject: name, last_secs: secs };
  const [found, partitions, readers, traffic, stored] = await Promise.all([
    get(`${base}/topics`, { search: name, limit: 1 }),
    searched(
      `${base}/topics/${encodeURIComponent(name)}/partitions`,
      PARTITION_COLUMNS,
      "It has no partitions.",
    ),
    readersCard(base, name),
    sampled(
      base,
      { ...query, metric: "topic.bytes_in_per_sec" },
      { label: "Produced", color: 1, style: "area" },
    ),
    sampled(
      base,
      { ...query, metric: "topic.size_bytes" },
      { label: "One replica of each partition", color: 1, style: "area" },
    ),
  ]);
  const topic = found.items.find((each) => each.name === name);
  const charts = [
    card("Traffic", chart("The topic's traffic", [traffic]), control),
    card("Size", chart("The topic's size", [stored], show.bytes)),
  ];
  return {
    title: name,
    body: [
      heading(nameTitle(name), topic && badges(topic), [
        sampleAge(cluster),
        " ",
        link("topics", "", "All topics"),
      ]),
      warnings(cluster),
      topic && figures(topic),
      readers,
      h("div.columns", {}, charts),
      card("Partitions", partitions),
    ],
  };
}

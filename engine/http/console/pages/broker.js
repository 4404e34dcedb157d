// The brokers by rack, and one broker's page.

import { sampleAge, staleBanner } from "../age.js";
import { get } from "../api.js";
import { chart, sampled, span } from "../chart.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { table } from "../table.js";
import { badge, bar, card, heading, link, stats } from "../widgets.js";
import { emptyDirButton, operations, unfinishedDemotion } from "./broker-actions.js";
import { cause } from "./diagnosis.js";
import { partitionsLink } from "./partitions.js";

/** The chart has no more colours. */
const MOST_DISK_LINES = 4;
/** With more, a broker takes one line, so that the findings below stay within reach. */
const MOST_FULL_TILES = 16;

/** @param {Broker} broker */
function badges(broker) {
  return [
    !broker.alive && badge("down", "bad"),
    broker.silent && badge("not answering", "bad"),
    failedDirs(broker).map((dir) => badge(`${dir.path} failed`, "bad")),
    broker.controller && badge("controller"),
    broker.marks.map((mark) => badge(mark.replace(/^removed-dir:(.*)/, "$1 kept empty"), "warn")),
  ];
}

/** @param {Broker} broker */
function failedDirs(broker) {
  return broker.log_dirs.filter((dir) => dir.failed);
}

/** How full its volume is. @param {LogDir} dir */
function diskPercent({ used_bytes: used, total_bytes: total }) {
  return used != null && total ? (100 * used) / total : null;
}

/** The first directory on each volume, fullest first. @param {Broker} broker */
function volumes({ log_dirs: dirs }) {
  return dirs
    .filter((dir) => dir.volume != null && dirs.find((other) => other.volume === dir.volume) === dir)
    .sort((a, b) => (diskPercent(b) ?? 0) - (diskPercent(a) ?? 0));
}

/** Each bar is of the busiest broker's figure, so that an imbalance shows. @param {Broker[]} brokers */
export function brokersByRack(brokers) {
  const isCompact = brokers.length > MOST_FULL_TILES;
  const mostLeaders = Math.max(1, ...brokers.map((broker) => broker.leaders));
  const mostTraffic = Math.max(1, ...brokers.map((broker) => broker.bytes_in_per_sec?.value ?? 0));
  /** @param {string} label @param {Maybe<number>} part @param {number} whole @param {string} text */
  const gauge = (label, part, whole, text) =>
    isCompact
      ? h("span", { title: `${label}: ${text}` }, bar(label, part, whole))
      : [h("span.muted", {}, label), bar(label, part, whole) || h("span"), h("span.number", {}, text)];
  const tile = (/** @type {Broker} */ broker) =>
    h(
      `a.broker.${broker.alive && !broker.silent && failedDirs(broker).length === 0 ? "" : "bad"}`,
      { href: route.to("brokers", broker.id) },
      h(
        "div.row",
        {},
        h("strong", {}, `Broker ${broker.id}`),
        badges(broker),
        broker.out_of_sync_replicas > 0 &&
          badge(`${show.count(broker.out_of_sync_replicas)} out of sync`, "warn"),
      ),
      h(
        "div.gauges",
        {},
        gauge("Leaders", broker.leaders, mostLeaders, show.count(broker.leaders)),
        gauge("Disk", broker.fullest_disk_percent, 100, show.percent(broker.fullest_disk_percent)),
        gauge("Produced", broker.bytes_in_per_sec?.value, mostTraffic, show.figure(broker.bytes_in_per_sec)),
      ),
    );
  const racks = [...new Set(brokers.map((broker) => broker.rack))].sort();
  const rack = (/** @type {Maybe<string>} */ name) =>
    h(
      "div",
      {},
      h("h3", {}, name == null ? "No rack" : `Rack ${name}`),
      h("div.tiles", {}, brokers.filter((broker) => broker.rack === name).map(tile)),
    );
  return isCompact
    ? [
        h("p.muted", {}, "The bars are leaders, the fullest disk and traffic."),
        h("div.racks.compact", {}, racks.map(rack)),
      ]
    : h("div.racks", {}, racks.map(rack));
}

/** @param {Context} context @returns {Promise<Page>} */
export async function brokerPage(context) {
  const { cluster, base, argument } = context;
  const { secs, control } = span("3600");
  /** @param {string} metric @param {string} label @param {number} color @param {"area"} [style] */
  const line = (metric, label, color, style) =>
    sampled(
      base,
      { metric: `broker.${metric}`, subject: argument, last_secs: secs },
      { label, color, style },
    );
  const broker = await get(`${base}/brokers/${encodeURIComponent(argument)}`);
  const disks = volumes(broker);
  /** @param {LogDir} dir @param {number} at */
  const diskLine = ({ path }, at) =>
    sampled(
      base,
      { metric: "log_dir.disk_used_bytes", subject: `${broker.id}:${path}`, last_secs: secs },
      { label: path, color: at + 1 },
    );
  const [diagnosis, counts, diskLines, ...traffic] = await Promise.all([
    get(`${base}/diagnosis`),
    get(`${base}/partitions/counts`, { broker: broker.id }),
    Promise.all(
      disks.length > 1
        ? disks.slice(0, MOST_DISK_LINES).map(diskLine)
        : [line("disk_used_bytes", "Used", 1, "area")],
    ),
    line("bytes_in_per_sec", "Produced", 1, "area"),
    line("bytes_out_per_sec", "Consumed", 2),
    line("replication_in_bytes_per_sec", "Replication in", 3),
    line("replication_out_bytes_per_sec", "Replication out", 4),
  ]);
  const title = `Broker ${broker.id}`;
  const where = [
    broker.address,
    broker.rack && `rack ${broker.rack}`,
    ...broker.regions.map((region) => `region ${region}`),
  ];
  const { topics, topics_total: total } = broker;
  const causes = diagnosis.groups.filter(({ urgent, brokers }) => urgent && brokers.includes(broker.id));
  const isCurrent = !cluster.error;
  const body = [
    heading(title, isCurrent ? badges(broker) : badge("unknown"), [
      where.filter(Boolean).join(" · "),
      ". ",
      sampleAge(cluster),
    ]),
    h(
      "div.diagnosis",
      {},
      staleBanner(cluster),
      // The buttons are for this broker, also where others share its trouble.
      causes.map((group) => cause(context, { ...group, brokers: [broker.id] })),
      isCurrent && unfinishedDemotion(context, broker),
    ),
    isCurrent && figures(broker, counts),
    operations(context, broker),
    h(
      "div.columns.uneven",
      {},
      card("Traffic", chart("The broker's traffic", traffic), control),
      card("Disk", chart("The broker's disk", diskLines, show.bytes)),
    ),
    isCurrent && [
      card("Log directories", logDirs(context, broker)),
      card(
        "Topics",
        shares(topics),
        topics.length < total && h("span.muted", {}, `The busiest ${topics.length} of ${show.count(total)}`),
      ),
    ],
  ];
  return { title, body };
}

/** @param {BrokerDetail} broker @param {PartitionCounts} counts */
function figures(broker, counts) {
  const disks = volumes(broker);
  /** @param {Maybe<number>} count @param {PartitionState} [only] */
  const listed = (count, only) => partitionsLink(show.count(count), { only, broker: broker.id });
  return stats([
    ["Leaders", show.count(broker.leaders), `preferred for ${show.count(broker.preferred_leaders)}`],
    ["Replicas", listed(broker.replicas), show.bytes(broker.log_bytes)],
    ["Offline", listed(counts.offline, "offline"), "of its partitions", counts.offline > 0 && "bad"],
    [
      "Under min ISR",
      listed(counts.under_min_isr, "under-min-isr"),
      "of its partitions",
      Boolean(counts.under_min_isr) && "bad",
    ],
    [
      "Under-replicated",
      listed(counts.under_replicated, "under-replicated"),
      partitionsLink(`${show.count(broker.out_of_sync_replicas)} out of sync here`, { missing: broker.id }),
      counts.under_replicated > 0 && "warn",
    ],
    [
      disks.length > 1 ? "Fullest disk" : "Disk",
      show.percent(broker.fullest_disk_percent),
      disks[0] && `of ${show.bytes(disks[0].total_bytes)}${disks.length > 1 ? `, ${disks[0].path}` : ""}`,
    ],
    ["Produced", show.figure(broker.bytes_in_per_sec), `${show.figure(broker.bytes_out_per_sec)} consumed`],
  ]);
}

/** @param {Context} context @param {Broker} broker */
function logDirs(context, broker) {
  const { log_dirs: dirs, marks } = broker;
  const used = (/** @type {LogDir} */ dir) =>
    h("div.share", {}, bar("Used", diskPercent(dir), 100), show.percent(diskPercent(dir)));
  return table(
    dirs,
    [
      ["Directory", (dir) => dir.path],
      [
        "State",
        (dir) => [
          badge(dir.failed ? "failed" : "online"),
          marks.includes(`removed-dir:${dir.path}`) && badge("kept empty", "warn"),
          dir.cordoned && badge("cordoned", "warn"),
        ],
      ],
      [">Volume", (dir) => dir.volume ?? show.UNKNOWN, undefined, "Directories with one number share a disk"],
      [">Size", (dir) => show.bytes(dir.total_bytes)],
      ["Used", used],
      [">Data", (dir) => show.bytes(dir.log_bytes)],
      [">", (dir) => emptyDirButton(context, broker, dir)],
    ],
    "Its directories are unknown.",
  );
}

/** @param {Share[]} topics */
function shares(topics) {
  const share = (/** @type {Maybe<number>} */ percent) =>
    h("div.share", {}, bar("Share", percent, 100), show.percent(percent));
  return table(
    topics,
    [
      ["Topic", (row) => link("topics", row.topic)],
      [">Leaders", (row) => show.count(row.leaders)],
      [">Replicas", (row) => show.count(row.replicas)],
      [">Produced", (row) => show.figure(row.bytes_in_per_sec)],
      ["Share of traffic", (row) => share(row.bytes_in_percent)],
      [">Data", (row) => show.bytes(row.log_bytes)],
      ["Share of data", (row) => share(row.log_percent)],
    ],
    "It holds no replicas.",
  );
}

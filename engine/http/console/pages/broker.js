// The brokers by rack, and one broker's page.

import { get, post } from "../api.js";
import { chart, sampled, span } from "../chart.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { table } from "../table.js";
import { ago, badge, banner, bar, button, card, heading, link, mayOperate, stats } from "../widgets.js";
import { partitionColumns } from "./lists.js";

/** The chart has no more colours. */
const MOST_DISK_LINES = 4;
/** With more, a broker takes one line, so that the findings below stay within reach. */
const MOST_FULL_TILES = 16;

/** @param {Broker} broker */
function badges(broker) {
  return [
    !broker.alive && badge("down", "bad"),
    failedDirs(broker).map((dir) => badge(`${dir.path} failed`, "bad")),
    broker.controller && badge("controller"),
    broker.marks.map((mark) => badge(mark, "warn")),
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
      `a.broker.${broker.alive && failedDirs(broker).length === 0 ? "" : "bad"}`,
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
  const { base, argument } = context;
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
  const [diskLines, ...traffic] = await Promise.all([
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
  /** @param {number} listed @param {number} all */
  const partOf = (listed, all) => listed < all && h("span.muted", {}, `${listed} of ${show.count(all)}`);
  const body = [
    heading(title, badges(broker), where.filter(Boolean).join(" · "), markButtons(context, broker)),
    h(
      "div",
      {},
      broker.down_since && banner("bad", "It was first found down ", ago(broker.down_since), "."),
      failedDirs(broker).map((dir) => failedDirBanner({ broker: broker.id, path: dir.path })),
    ),
    stats([
      ["Leaders", show.count(broker.leaders), `preferred for ${show.count(broker.preferred_leaders)}`],
      ["Replicas", show.count(broker.replicas), show.bytes(broker.log_bytes)],
      [
        "Out of sync",
        show.count(broker.out_of_sync_replicas),
        "replicas",
        broker.out_of_sync_replicas > 0 && "warn",
      ],
      [
        disks.length > 1 ? "Fullest disk" : "Disk",
        show.percent(broker.fullest_disk_percent),
        `of ${show.bytes(disks[0]?.total_bytes)}${disks.length > 1 ? `, ${disks[0].path}` : ""}`,
      ],
      ["Produced", show.figure(broker.bytes_in_per_sec)],
      ["Consumed", show.figure(broker.bytes_out_per_sec), !broker.bytes_out_per_sec && "needs Prometheus"],
    ]),
    h(
      "div.columns.uneven",
      {},
      card("Traffic", chart("The broker's traffic", traffic), control),
      card("Disk", chart("The broker's disk", diskLines, show.bytes)),
    ),
    card("Log directories", logDirs(broker.log_dirs, broker.marks)),
    broker.out_of_sync.length > 0 &&
      card(
        "Out-of-sync replicas",
        table(broker.out_of_sync, partitionColumns(false)),
        partOf(broker.out_of_sync.length, broker.out_of_sync_replicas),
      ),
    card("Topics", shares(broker.topics), partOf(broker.topics.length, broker.topics_total)),
  ];
  return { title, body };
}

/** @param {FailedLogDir} dir */
export function failedDirBanner({ broker, path }) {
  const fact = h("strong", {}, `Log directory ${path} of broker ${broker} has failed. `);
  return banner("bad", fact, "Its replicas are offline.");
}

/** @param {LogDir[]} dirs @param {string[]} marks */
function logDirs(dirs, marks) {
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
          marks.includes(`removed-dir:${dir.path}`) && badge("removed", "warn"),
          dir.cordoned && badge("cordoned", "warn"),
        ],
      ],
      [">Volume", (dir) => dir.volume ?? show.UNKNOWN, undefined, "Directories with one number share a disk"],
      [">Size", (dir) => show.bytes(dir.total_bytes)],
      ["Used", used],
      [">Data", (dir) => show.bytes(dir.log_bytes)],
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

/** @param {Context} context @param {Broker} broker */
function markButtons({ me, base }, { id, marks, alive }) {
  /** @param {"cordon" | "demote" | "restore" | "forget"} action @param {string} effect */
  const offer = (action, effect) => {
    const verb = show.sentence(action);
    const act = () => post(`${base}/brokers/${id}/${action}`);
    return button(verb, () => ask(`${verb} broker ${id}`, effect, [{ text: verb, kind: "primary", act }]));
  };
  return (
    mayOperate(me) &&
    !me.jobs && [
      !marks.includes("cordoned") &&
        offer("cordon", "It gets no new replicas until it is restored. Those that it has stay."),
      !marks.includes("demoted") &&
        offer("demote", "It gets no leaders until it is restored. Nothing moves until a policy runs."),
      marks.length > 0 && offer("restore", "It may get replicas and leaders again."),
      !alive &&
        me.role === "admin" &&
        offer("forget", "It is no longer listed as down. It must hold no replicas."),
    ]
  );
}

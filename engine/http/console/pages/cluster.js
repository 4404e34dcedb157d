// Is the cluster healthy, what is running, and what is waiting for me.

import { get, orError, post } from "../api.js";
import { chart, sampled, span } from "../chart.js";
import { ask, field, textInput } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import { paged, table } from "../table.js";
import {
  ago,
  badge,
  banner,
  button,
  card,
  empty,
  heading,
  link,
  mayOperate,
  prose,
  stats,
  toneOf,
  unlessError,
} from "../widgets.js";
import { brokersByRack, failedDirBanner } from "./broker.js";
import { leaseCard } from "./journal.js";
import { runLine } from "./runs.js";

/** @param {Context} context @returns {Promise<Page>} */
export async function clusterPage(context) {
  const { cluster, base } = context;
  const { secs, control } = span("3600");
  const [runs, brokers, findings, controllers, leases, ...traffic] = await Promise.all([
    get("/runs", { cluster: cluster.name, live: true, limit: 50 }),
    // Before the first sample, these would wait for a cluster that may never answer.
    cluster.sampled_at && orError(get(`${base}/brokers`, { limit: 10000 })),
    paged(`${base}/findings`, {}, "findings", 8),
    cluster.sampled_at && orError(get(`${base}/controllers`, { limit: 6 })),
    cluster.leases > 0 && orError(get(`${base}/leases`)),
    sampled(
      base,
      { metric: "cluster.bytes_in_per_sec", last_secs: secs },
      { label: "Produced", color: 1, style: "area" },
    ),
    sampled(base, { metric: "cluster.bytes_out_per_sec", last_secs: secs }, { label: "Consumed", color: 2 }),
  ]);
  const needsMe = (/** @type {RunSummary} */ run) =>
    run.state === "awaiting-approval" || run.state === "paused";
  const waiting = runs.items.filter(needsMe);
  const running = runs.items.filter((run) => !needsMe(run));
  const pending =
    cluster.pending_leases > 0 &&
    h(
      "p",
      {},
      badge("pending"),
      ` ${show.counted(cluster.pending_leases, "lease")} cannot be undone yet; see below.`,
    );
  const notSampled = () => empty("The cluster has not been sampled yet.");
  const badges = [
    badge(cluster.health),
    cluster.frozen != null && badge("frozen", "warn"),
    cluster.simulated && badge("simulated"),
  ];
  const body = [
    heading(
      cluster.name,
      badges,
      cluster.sampled_at && ["Sampled ", ago(cluster.sampled_at), ". A ~ marks an estimate."],
      freezeButton(context),
    ),
    h("div", {}, warnings(cluster)),
    figures(cluster),
    h(
      "div.columns",
      {},
      card(
        "Waiting for you",
        waiting.length || pending ? [waiting.map(runLine), pending] : empty("Nothing needs a decision."),
      ),
      card(
        "Running",
        running.length ? running.map(runLine) : empty("Nothing is running."),
        link("runs", "", "All runs"),
      ),
    ),
    card("Brokers", brokers ? unlessError(brokers, (list) => brokersByRack(list.items)) : notSampled()),
    card(
      "Findings",
      findings.items.length ? [findings.items.map(finding), findings.pager] : empty("No open findings."),
    ),
    h(
      "div.columns.uneven",
      {},
      card("Traffic", chart("The cluster's traffic", traffic), control),
      card(
        "Controller history",
        controllers ? unlessError(controllers, (list) => controllerTable(list.items)) : notSampled(),
      ),
    ),
    leases && leaseCard("Leases", leases, () => true),
  ];
  return { title: cluster.name, body, refreshMs: 2000 };
}

/** @param {Cluster} cluster */
function warnings({ error, frozen, problems, failed_log_dirs: failedDirs }) {
  return [
    error && banner("bad", h("strong", {}, "The cluster does not answer. "), prose(show.sentence(error))),
    frozen != null && banner("warn", h("strong", {}, "Frozen: no new change is made. "), frozen),
    failedDirs.map(failedDirBanner),
    problems.map((problem) => banner("warn", prose(show.sentence(problem)))),
  ];
}

/** @param {Cluster} cluster */
function figures(cluster) {
  const {
    live_brokers: live,
    brokers,
    offline_partitions: offline,
    under_replicated_partitions: behind,
  } = cluster;
  return stats([
    [
      "Brokers alive",
      brokers == null ? show.UNKNOWN : `${live} of ${brokers}`,
      `Controller ${cluster.controller ?? show.UNKNOWN}`,
      live !== brokers && "warn",
    ],
    ["Partitions", show.count(cluster.partitions), `in ${show.counted(cluster.topics, "topic")}`],
    [
      "Offline",
      show.count(offline),
      `${show.count(cluster.not_preferred_partitions)} not on preferred leader`,
      Boolean(offline) && "bad",
    ],
    [
      "Under-replicated",
      show.count(behind),
      `${show.count(cluster.moving_partitions)} moving`,
      Boolean(behind) && "warn",
    ],
    [
      "Produced",
      show.figure(cluster.bytes_in_per_sec),
      `${show.figure(cluster.messages_in_per_sec, show.count)} messages/s`,
    ],
    ["Data", show.bytes(cluster.log_bytes), "all replicas"],
  ]);
}

/** @param {Finding} finding */
function finding({ severity, subject, message, remedy, job, run, first_seen_at }) {
  const about = h(
    "div.row",
    {},
    badge(severity),
    h("strong", {}, subject),
    h("small.muted.push", {}, run ? link("runs", run, job) : job, ", ", ago(first_seen_at)),
  );
  return h(
    `div.item.finding.${toneOf(severity)}`,
    {},
    about,
    h("p", {}, prose(message)),
    h("p.muted", {}, prose(remedy)),
  );
}

/** @param {ControllerChange[]} changes */
function controllerTable(changes) {
  return table(
    changes,
    [
      ["First seen", (change) => show.moment(change.at)],
      ["Controller", (change) => change.controller ?? badge("none", "bad")],
      [">Epoch", (change) => change.epoch],
    ],
    "The controller is unknown.",
  );
}

/** @param {Context} context */
function freezeButton({ me, cluster, base }) {
  if (cluster.frozen != null) {
    const act = () => post(`${base}/unfreeze`);
    const unfreeze = () =>
      ask(`Unfreeze ${cluster.name}`, "Runs and schedules may change the cluster again.", [
        { text: "Unfreeze", kind: "primary", act },
      ]);
    return me.role === "admin" && button("Unfreeze", unfreeze);
  }
  const freeze = () => {
    const reason = textInput({});
    const effect = h(
      "p",
      {},
      "No new change is made until an admin unfreezes it. Moves in flight finish, and leases are still undone.",
    );
    const act = () => post(`${base}/freeze`, { reason: reason.value.trim() || null });
    ask(
      `Freeze ${cluster.name}`,
      [effect, field("Reason", reason)],
      [{ text: "Freeze", kind: "danger", act }],
    );
  };
  return mayOperate(me) && !me.jobs && button("Freeze", freeze);
}

// What is wrong with the cluster, what is running, and what is waiting for me.

import { get, ifPrompt, orError, post } from "../api.js";
import { chart, sampled, span } from "../chart.js";
import { ask, field, textInput } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import { whyRefused } from "../refusals.js";
import { table } from "../table.js";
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
  unlessError,
} from "../widgets.js";
import { brokersByRack } from "./broker.js";
import { suggestion, urgentCauses } from "./diagnosis.js";
import { leaseCard } from "./journal.js";
import { partitionsLink } from "./partitions.js";
import { runLine } from "./runs.js";

const MOST_SUGGESTIONS = 8;
const RECENT_MS = 6 * 3_600_000;

/** @param {Context} context @returns {Promise<Page>} */
export async function clusterPage(context) {
  const { cluster, base } = context;
  const { secs, control } = span("3600");
  // Without a sample, the lists would wait for a cluster that may never answer. An old one is not the present.
  const isCurrent = Boolean(cluster.sampled_at) && !cluster.error;
  const [runs, latest, brokers, diagnosis, controllers, leases, ...traffic] = await Promise.all([
    get("/runs", { cluster: cluster.name, live: true, limit: 50 }),
    get("/runs", { cluster: cluster.name, limit: 50 }),
    isCurrent && orError(get(`${base}/brokers`, { limit: 10000 })),
    get(`${base}/diagnosis`),
    isCurrent && orError(get(`${base}/controllers`, { limit: 6 })),
    cluster.leases > 0 && ifPrompt(`${base}/leases`),
    sampled(
      base,
      { metric: "cluster.bytes_in_per_sec", last_secs: secs },
      { label: "Produced", color: 1, style: "area" },
    ),
    sampled(base, { metric: "cluster.bytes_out_per_sec", last_secs: secs }, { label: "Consumed", color: 2 }),
  ]);
  const needsMe = (/** @type {RunSummary} */ run) =>
    run.state === "awaiting-approval" || run.state === "paused";
  const waiting = [...runs.items.filter(needsMe), ...unattendedFailures(latest.items)];
  const running = runs.items.filter((run) => !needsMe(run));
  const unread = () =>
    empty(
      cluster.sampled_at
        ? "This is unknown until the cluster answers."
        : "The cluster has not been sampled yet.",
    );
  const whose = diagnosis.only_jobs ? " of your jobs" : "";
  const badges = [
    badge(cluster.health),
    cluster.frozen != null && badge("frozen", "warn"),
    cluster.simulated && badge("simulated"),
  ];
  const body = [
    heading(
      cluster.name,
      badges,
      cluster.sampled_at && [isCurrent ? "Sampled " : "Last read ", ago(cluster.sampled_at), "."],
      freezeButton(context),
    ),
    urgentCauses(context, diagnosis),
    h("div", {}, warnings(cluster), isCurrent && figures(cluster)),
    h(
      "div.columns",
      {},
      card(
        "Waiting for you",
        waiting.length
          ? waiting.map(runLine)
          : empty(`No run${whose} is paused, awaits approval or has just failed.`),
      ),
      card(
        "Running",
        running.length ? running.map(runLine) : empty(`No run${whose} is in progress.`),
        link("runs", "", "All runs"),
      ),
    ),
    card("Brokers", brokers ? unlessError(brokers, (list) => brokersByRack(list.items)) : unread()),
    card("Findings", suggestions(context, diagnosis), link("findings", "", "All findings")),
    h(
      "div.columns.uneven",
      {},
      card("Traffic", chart("The cluster's traffic", traffic), control),
      card(
        "Controller history",
        controllers ? unlessError(controllers, (list) => controllerTable(list.items)) : unread(),
      ),
    ),
    leases && leaseCard("Leases", leases, () => true),
  ];
  return { title: cluster.name, body, refreshMs: 2000 };
}

/** Those of the last hours that no later run has taken up. @param {RunSummary[]} runs Newest first. */
function unattendedFailures(runs) {
  const real = runs.filter((run) => !run.dry_run && run.state !== "skipped");
  const isTakenUp = (/** @type {RunSummary} */ run, /** @type {number} */ at) =>
    real
      .slice(0, at)
      .some(
        (later) => later.rollback_of === run.id || (later.job === run.job && later.policy === run.policy),
      );
  const isRecent = (/** @type {RunSummary} */ run) =>
    Date.now() - Date.parse(run.finished_at ?? "") < RECENT_MS;
  return real.filter((run, at) => run.state === "failed" && isRecent(run) && !isTakenUp(run, at));
}

/** @param {Cluster} cluster */
function warnings({ error, frozen, frozen_by_key: key, problems }) {
  const byConfig = key ? prose(`The config sets \`${key} = true\`.`) : show.sentence(frozen ?? "");
  return [
    frozen != null && banner("warn", h("strong", {}, "Frozen: no run makes a new change. "), byConfig),
    !error && problems.map((problem) => banner("warn", prose(`The last sample is incomplete: ${problem}`))),
  ];
}

/** @param {Cluster} cluster */
function figures(cluster) {
  const { live_brokers: live, brokers, silent_brokers: silent } = cluster;
  /** @param {Maybe<number>} count @param {PartitionState} [only] */
  const listed = (count, only, unit = "") => partitionsLink(`${show.count(count)}${unit}`, { only });
  return stats([
    [
      "Brokers alive",
      `${show.count(live)} of ${show.count(brokers)}`,
      silent.length > 0
        ? `${silent.length} not answering`
        : `Controller ${cluster.controller ?? show.UNKNOWN}`,
      (live !== brokers || silent.length > 0) && "warn",
    ],
    [
      "Partitions",
      listed(cluster.partitions),
      link("topics", "", `in ${show.counted(cluster.topics, "topic")}`),
    ],
    [
      "Offline",
      listed(cluster.offline_partitions, "offline"),
      "with no leader",
      Boolean(cluster.offline_partitions) && "bad",
    ],
    [
      "Under min ISR",
      listed(cluster.under_min_isr_partitions, "under-min-isr"),
      "refusing acks=all",
      Boolean(cluster.under_min_isr_partitions) && "bad",
    ],
    [
      "Under-replicated",
      listed(cluster.under_replicated_partitions, "under-replicated"),
      listed(cluster.moving_partitions, "moving", " moving"),
      Boolean(cluster.under_replicated_partitions) && "warn",
    ],
    ["Not preferred", listed(cluster.not_preferred_partitions, "not-preferred"), "partition leaders"],
    [
      "Produced",
      show.figure(cluster.bytes_in_per_sec),
      [
        `${show.figure(cluster.messages_in_per_sec, show.count)} messages/s`,
        cluster.bytes_in_per_sec?.measured === false && h("div", {}, "~ marks an estimate"),
      ],
    ],
    ["Data", show.bytes(cluster.log_bytes), "all replicas"],
  ]);
}

/** The groups that can wait. @param {Context} context @param {Diagnosis} diagnosis */
function suggestions(context, { groups, only_jobs: jobs }) {
  const rest = groups.filter((group) => !group.urgent);
  if (rest.length === 0) {
    const none = groups.length > 0 ? "no other findings" : "no open findings";
    return empty(`${jobs ? "Your jobs have" : "The cluster has"} ${none}.`);
  }
  return [
    rest.slice(0, MOST_SUGGESTIONS).map((group) => suggestion(context, group)),
    rest.length > MOST_SUGGESTIONS &&
      link("findings", "", `${rest.length - MOST_SUGGESTIONS} more kinds of finding`),
  ];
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
function freezeButton(context) {
  const { me, cluster, base } = context;
  const unfreeze = () => {
    const key = cluster.frozen_by_key;
    const refused = key
      ? `The config sets \`${key} = true\`. Remove that from the config file.`
      : whyRefused(context, { role: "admin" });
    ask(`Unfreeze ${cluster.name}`, "Runs and schedules may change the cluster again.", [
      { text: "Unfreeze", kind: "primary", refused, act: () => post(`${base}/unfreeze`) },
    ]);
  };
  const freeze = () => {
    const reason = textInput({});
    const effect = h(
      "p",
      {},
      "No run makes a new change until an admin unfreezes the cluster. Moves in flight finish, and Kastellan ",
      "still removes its throttles afterwards.",
    );
    const act = () => post(`${base}/freeze`, { reason: reason.value.trim() || null });
    ask(
      `Freeze ${cluster.name}`,
      [effect, field("Reason", reason)],
      [{ text: "Freeze", kind: "danger", refused: whyRefused(context), act }],
    );
  };
  return mayOperate(me) && (cluster.frozen == null ? button("Freeze", freeze) : button("Unfreeze", unfreeze));
}

// All clusters at a glance, the worst first.

import { get, post } from "../api.js";
import { ask, field, textInput } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { table } from "../table.js";
import { ago, badge, button, card, heading, mayOperate, onCluster, toneOf } from "../widgets.js";
import { SEVERITIES } from "./findings.js";
import { partitionsLink } from "./partitions.js";
import { runBadges, runName } from "./runs.js";

const WORST_FIRST = ["critical", "unreachable", "degraded", "unknown", "healthy"];
const RUNS_SHOWN = 50;

/** @param {Me} me @param {Cluster[]} clusters @returns {Promise<Page>} */
export async function fleetPage(me, clusters) {
  const [waiting, live] = await Promise.all([
    get("/runs", { state: "awaiting-approval", limit: RUNS_SHOWN }),
    get("/runs", { live: true, limit: RUNS_SHOWN }),
  ]);
  const critical = (/** @type {Cluster} */ cluster) => cluster.open_findings?.critical ?? 0;
  const sorted = clusters.toSorted(
    (a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health) || critical(b) - critical(a),
  );
  const counts = WORST_FIRST.map((health) => {
    const count = clusters.filter((cluster) => cluster.health === health).length;
    return count > 0 && h("span.row", {}, show.count(count), badge(health));
  });
  const others = live.items.filter((run) => run.state !== "awaiting-approval");
  const mayFreezeAll = clusters
    .map(({ name }) => onCluster(me, name))
    .every((it) => mayOperate(it) && !it.jobs);
  const body = [
    heading("All clusters", counts, null, mayFreezeAll && freezeButton(clusters)),
    h("div", {}, waiting.items.length > 0 && card("Awaiting approval", runTable(waiting.items))),
    card("Clusters", clusterTable(sorted)),
    card("Under way", runTable(others), live.next && h("span.muted", {}, `The newest ${RUNS_SHOWN}`)),
  ];
  return { title: "All clusters", body };
}

/** @param {Cluster[]} clusters */
function clusterTable(clusters) {
  return table(clusters, [
    [
      "Cluster",
      ({ name }) => h("a", { href: route.to("cluster", "", { cluster: name }) }, h("strong", {}, name)),
    ],
    [
      "Health",
      (cluster) => [
        h(
          "div.row",
          {},
          badge(cluster.health),
          cluster.frozen != null && badge("frozen", "warn"),
          cluster.needs_approval && badge("needs approval", "plain"),
        ),
        trouble(cluster),
      ],
    ],
    ["Findings", findings],
    [">Brokers alive", (it) => (isCurrent(it) ? `${it.live_brokers} of ${it.brokers}` : show.UNKNOWN)],
    [">Offline", (it) => listed(it, it.offline_partitions, "offline")],
    [">Under min ISR", (it) => listed(it, it.under_min_isr_partitions, "under-min-isr")],
    [">Under-replicated", (it) => listed(it, it.under_replicated_partitions, "under-replicated")],
    [">Moving", (it) => listed(it, it.moving_partitions, "moving")],
    ["Sampled", (it) => (it.sampled_at ? ago(it.sampled_at) : show.UNKNOWN)],
  ]);
}

/** The counts of a cluster that has stopped answering are those of its last sample. @param {Cluster} cluster */
function isCurrent({ sampled_at: at, error }) {
  return Boolean(at) && !error;
}

/** @param {Cluster} cluster @param {Maybe<number>} count @param {PartitionState} only */
function listed(cluster, count, only) {
  if (!isCurrent(cluster) || count == null) return show.UNKNOWN;
  return partitionsLink(show.count(count), { only, cluster: cluster.name });
}

/** Why it is not healthy, as far as its brokers tell. @param {Cluster} cluster */
function trouble({ error, brokers, live_brokers: live, silent_brokers: silent, failed_log_dirs: failed }) {
  const down = (brokers ?? 0) - (live ?? 0);
  const faults = [
    down > 0 && `${show.counted(down, "broker")} down`,
    silent.length > 0 && `${show.counted(silent.length, "broker")} not answering`,
    failed.length > 0 && show.counted(failed.length, "failed disk"),
  ];
  const text = error ?? faults.filter(Boolean).join(", ");
  return text && h("small.muted.clip", { title: text }, text);
}

/** @param {Cluster} cluster */
function findings({ name, open_findings: open }) {
  /** @param {Child} text @param {string} [severity] */
  const list = (text, severity) =>
    h("a", { href: route.to("findings", "", { cluster: name, severity }) }, text);
  if (!open) return list("Only your jobs'");
  const badges = SEVERITIES.filter((severity) => open[severity] > 0).map((severity) =>
    list(badge(`${open[severity]} ${severity}`, toneOf(severity)), severity),
  );
  return badges.length > 0 ? h("div.row", {}, badges) : h("span.muted", {}, "None");
}

/** @param {RunSummary[]} runs */
function runTable(runs) {
  return table(
    runs,
    [
      ["Run", (run) => h("a", { href: route.to("runs", run.id, { cluster: run.cluster }) }, runName(run))],
      ["Cluster", (run) => run.cluster],
      ["State", (run) => h("div.row", {}, runBadges(run))],
      ["Note", (run) => run.reason],
    ],
    "No run is under way.",
  );
}

/** @param {Cluster[]} clusters */
function freezeButton(clusters) {
  const open = () => {
    const reason = textInput({});
    const freeze = async (/** @type {Cluster} */ { name }) =>
      post(`/clusters/${encodeURIComponent(name)}/freeze`, { reason: reason.value }).then(
        () => [],
        (/** @type {Error} */ error) => [`${name} is not frozen: ${error.message}`],
      );
    const act = async () => {
      const failures = (await Promise.all(clusters.map(freeze))).flat();
      if (failures.length > 0) throw new Error(failures.join("; "));
    };
    ask(
      `Freeze all ${clusters.length} clusters`,
      [h("p", {}, "No run makes a new change. Moves in flight finish."), field("Reason", reason)],
      [{ text: "Freeze all", kind: "danger", act }],
    );
  };
  return button("Freeze all…", open);
}

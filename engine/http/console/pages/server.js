// The server itself: its role, its config, and what it talks to.

import { ApiError, downloadBackup, get, orError, post } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { commas, explainedBanner, factList, paragraphs, rowButton } from "../explain.js";
import * as show from "../format.js";
import { whyRefused } from "../refusals.js";
import * as route from "../route.js";
import { table } from "../table.js";
import {
  ago,
  badge,
  banner,
  button,
  card,
  heading,
  link,
  mayOperate,
  onCluster,
  prose,
  unlessError,
} from "../widgets.js";
import { customPolicies } from "./uploads.js";

/** @param {Me} me @param {Cluster[]} clusters @returns {Promise<Page>} */
export async function serverPage(me, clusters) {
  const [setup, checked, policies, jobs] = await Promise.all([
    orError(get("/server")),
    orError(get("/check")),
    get("/policies"),
    get("/jobs"),
  ]);
  const isFullAdmin = me.roles.some((it) => it.role === "admin" && !it.jobs && !it.clusters);
  const notAdmin = isFullAdmin ? null : "This needs the admin role, with no limit to some jobs or clusters.";
  const restored = clusters
    .filter((cluster) => cluster.restored)
    .map(({ name }) => h("a", { href: route.to("leases", "", { cluster: name }) }, name));
  const known = setup instanceof ApiError ? null : setup;
  const body = [
    heading(
      "Server",
      null,
      null,
      me.role !== "viewer" && button("Download a backup…", () => askBackup(notAdmin)),
    ),
    h(
      "div",
      {},
      restored.length > 0 &&
        explainedBanner("warn", "This server was restored from a backup.", [
          "It changes nothing on these clusters until an admin lets it: ",
          commas(restored),
        ]),
    ),
    card("About", about(me, known)),
    card("Faults in jobs", unlessError(checked, faults)),
    card(
      "Hooks",
      unlessError(setup, ({ hooks }) => hookTable(hooks)),
    ),
    card(
      "Webhooks",
      unlessError(setup, ({ webhooks }) => webhookTable(webhooks)),
    ),
    card("Clusters", clusterTable(me, clusters)),
    customPolicies(me, policies.items, jobs.items, notAdmin),
  ];
  // Each drawing has the server check every job's settings.
  return { title: "Server", body, refreshMs: 10_000 };
}

/** For every page, since whoever has changed the config believes that it is in force. @param {Me} me @param {boolean} withCause */
export function refusedConfigBanner({ config_refusal: refusal }, withCause) {
  if (!refusal) return null;
  const cause = refusal.cause
    ? prose(refusal.cause)
    : "The server's log has the cause, and an admin sees it here.";
  return explainedBanner(
    "warn",
    "An older config is in use.",
    withCause
      ? [
          "The server first refused the new one ",
          ago(refusal.since),
          ", and takes it once the fault is mended.",
        ]
      : link("server", "", "Why the new one was refused"),
    withCause && h("p", {}, cause),
  );
}

/** @param {Me} me @param {Maybe<Schemas["Setup"]>} setup Null if the caller may not read it. */
function about({ version, standby, config_refusal: refusal }, setup) {
  const leader = standby?.leader;
  const leads = leader
    ? `The leader is on ${leader.host}, in epoch ${leader.epoch}.`
    : "No server leads now.";
  const active = setup?.epoch == null ? "Active" : `Leader, in epoch ${setup.epoch}`;
  const { database, cruise_control_cluster: served } = setup ?? {};
  return factList([
    ["Version", version],
    ["Role", standby ? `Standby. ${leads}` : active],
    ["Config", refusal ? badge("the last reload was refused", "warn") : "Accepted"],
    database != null && [
      "Database",
      [{ sqlite: "SQLite", postgres: "PostgreSQL" }[database.kind], " at ", h("code", {}, database.place)],
    ],
    setup != null && [
      "Cruise Control API",
      served ? prose(`Served at \`/kafkacruisecontrol/\`, for cluster ${served}.`) : "Not served.",
    ],
  ]);
}

/** @param {Schemas["Checked"]} checked */
function faults(checked) {
  if (checked.faults.length === 0)
    return h("p.muted", {}, "Each job's policy is there, and accepts its settings.");
  return checked.faults.map((fault) => banner("bad", prose(fault)));
}

/** @param {Schemas["HookView"][]} hooks */
function hookTable(hooks) {
  const KINDS = { command: "Runs a command", http: "Calls a URL", manual: "Manual: waits for a report" };
  return table(
    hooks,
    [
      ["Hook", (hook) => h("strong", {}, hook.name)],
      ["Kind", (hook) => KINDS[hook.kind]],
      ["Effect", (hook) => (hook.read_only ? "Only reads" : "Makes changes")],
      [
        "Jobs that may call it",
        ({ jobs }) => (jobs.length ? commas(jobs.map((job) => link("jobs", job))) : "None"),
      ],
    ],
    "The config declares no hook. A rolling restart needs one.",
  );
}

/** @param {Schemas["WebhookView"][]} webhooks */
function webhookTable(webhooks) {
  const delivery = (/** @type {Schemas["WebhookView"]} */ { undelivered, failed_attempts: failures }) => {
    if (undelivered === 0) return "None";
    const waiting = show.counted(undelivered, "notice");
    return failures ? badge(`${waiting}, ${show.counted(failures, "failed attempt")}`, "bad") : waiting;
  };
  const limits = (/** @type {Schemas["WebhookView"]} */ { min_severity: least, clusters, jobs }) =>
    [
      least !== "info" && `findings that are at least ${least}`,
      clusters && `clusters ${clusters.join(", ")}`,
      jobs && `jobs ${jobs.join(", ")}`,
    ]
      .filter(Boolean)
      .join("; ");
  return [
    table(
      webhooks,
      [
        ["Webhook", (webhook) => h("strong", {}, webhook.name)],
        ["Undelivered", delivery],
        ["Events", (webhook) => webhook.events.join(", ")],
        ["Only for", (webhook) => limits(webhook) || show.UNKNOWN],
      ],
      "The config has no webhook, so no notice of a failure or a finding is sent.",
    ),
    webhooks.some((webhook) => webhook.failed_attempts > 0) &&
      h("p.muted", {}, "A notice is tried again for about a day. The server's log says why it fails."),
  ];
}

/** @param {Me} me @param {Cluster[]} clusters */
function clusterTable(me, clusters) {
  const forgetButton = (/** @type {Cluster} */ cluster) => {
    const here = onCluster(me, cluster.name);
    const refused = whyRefused({ me: here, cluster }, { role: "admin" });
    return (
      cluster.id &&
      mayOperate(here) &&
      rowButton("Forget", cluster.name, () => askForget(cluster.name, refused))
    );
  };
  return table(clusters, [
    ["Cluster", (cluster) => h("strong", {}, cluster.name)],
    [
      "Bootstrap servers",
      (cluster) => cluster.bootstrap_servers ?? (cluster.simulated ? "Simulated" : show.UNKNOWN),
    ],
    ["Kafka's cluster id", (cluster) => cluster.id ?? show.UNKNOWN],
    [">", forgetButton],
  ]);
}

/** @param {string} name @param {Maybe<string>} refused */
function askForget(name, refused) {
  const body = paragraphs(
    `Do this if ${name} was rebuilt, so that its address now leads to a cluster with another id. Kastellan refuses to work on that one until then.`,
    "It drops the old cluster's leases and its cordoned and demoted brokers. The history of runs stays.",
  );
  const act = () => post(`/clusters/${encodeURIComponent(name)}/forget`);
  ask(`Forget cluster ${name}`, body, [{ text: "Forget", kind: "danger", refused, act }]);
}

/** @param {Maybe<string>} refused */
function askBackup(refused) {
  const body = paragraphs(
    "The backup is one SQLite file with the runs, leases, findings and samples. Runs go on while it is made.",
    "It does not hold the config, or the files in `policy_dir`. `kastellan restore FILE` restores it.",
  );
  const act = () => downloadBackup(`kastellan-${new Date().toISOString().replace(/[-:]|\.\d+/g, "")}.db`);
  ask("Download a backup", body, [{ text: "Download", kind: "primary", refused, act }]);
}

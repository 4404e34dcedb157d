// The dialogs that start a run.

import { get, post } from "./api.js";
import { ask, attempt } from "./dialog.js";
import { h } from "./dom.js";
import { settingsForm } from "./form.js";
import * as show from "./format.js";
import * as route from "./route.js";
import { folded, prose } from "./widgets.js";

/** Empty for a job with one cluster. @param {Job} job */
export function order({ clusters = [], stages = [] }) {
  return clusters.length > 1 ? stages.map((stage) => stage.join(", ")).join(", then ") : "";
}

/** @param {Job} job @param {Policy} policy @param {string} cluster */
export function askToRunJob(job, policy, cluster) {
  const everywhere = /** @type {HTMLInputElement} */ (h("input", { type: "checkbox" }));
  const settings = show.asObject(job.settings);
  const form = job.trigger_settings.length > 0 ? settingsForm(policy, settings, job.trigger_settings) : null;
  const body = [
    h(
      "p",
      {},
      prose(policy.description?.description ?? ""),
      job.approval_on?.includes(cluster) && " A run waits for approval before its first change.",
    ),
    order(job) && h("label.row", {}, everywhere, `Not only on ${cluster}, but on ${order(job)}`),
    form?.node,
    !job.trigger_settings.includes("*") &&
      h("p.muted", {}, prose("A run can change only the settings that the job lists in `trigger_settings`.")),
    Object.keys(settings).length > 0 && folded("The job's settings", settings),
  ];
  askToRun(`Run ${job.name}`, body, (dry_run, headers) =>
    post(
      `/jobs/${encodeURIComponent(job.name)}/runs`,
      { settings: show.asObject(form?.read()), dry_run, cluster: everywhere.checked ? null : cluster },
      headers,
    ),
  );
}

/**
 * A button's way to a run of a policy whose settings are filled in, such as a drain from its broker's page.
 * @param {Context} context @param {string} name The policy's.
 * @param {{title: string, intro: Child, settings?: JsonObject}} task
 */
export function askToStart({ cluster }, name, task) {
  return attempt(`start ${name}`, async () =>
    askToRunPolicy(await get(`/policies/${encodeURIComponent(name)}`), cluster.name, task),
  );
}

/** @param {Policy} policy @param {string} cluster @param {{title?: string, intro?: Child, settings?: JsonObject}} task */
export function askToRunPolicy(policy, cluster, { title, intro, settings = {} } = {}) {
  const form = settingsForm(policy, settings, ["*"]);
  const approval = /** @type {HTMLInputElement} */ (h("input", { type: "checkbox", checked: true }));
  // A policy may name a kind that this server does not know, which the server then refuses.
  const grants = /** @type {Schemas["GrantKind"][]} */ (policy.description?.grants ?? []);
  const granting = /** @type {HTMLInputElement} */ (h("input", { type: "checkbox" }));
  const body = [
    h("p", {}, intro ?? prose(policy.description?.description ?? "")),
    grants.length > 0 && h("label.row", {}, approval, "Wait for approval before the first change"),
    grants.length > 0 && !policy.builtin && h("label.row", {}, granting, `Grant it ${grants.join(", ")}`),
    form.node,
  ];
  askToRun(title ?? `Run ${policy.name} on ${cluster}`, body, (dry_run, headers) =>
    post(
      "/runs",
      {
        policy: policy.name,
        cluster,
        settings: { ...settings, ...show.asObject(form.read()) },
        grants: granting.checked ? grants : [],
        approval: grants.length > 0 && approval.checked && !dry_run ? "manual" : "none",
        dry_run,
      },
      headers,
    ),
  );
}

/**
 * @param {string} title @param {Child} body
 * @param {(isDry: boolean, headers: Record<string, string>) => Promise<RunSummary>} send
 */
function askToRun(title, body, send) {
  // If an answer is lost and the button is pressed again, the server gives the run that it has made already.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const start = (/** @type {boolean} */ isDry) => async () => {
    const run = await send(isDry, { "idempotency-key": `${key}-${isDry}` });
    location.hash = route.to("runs", run.id);
  };
  ask(title, body, [
    { text: "Dry run", act: start(true) },
    { text: "Run now", kind: "primary", act: start(false) },
  ]);
}

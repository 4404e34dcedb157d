// The dialogs that start a run.

import { get, post } from "./api.js";
import { ask, attempt, field, textInput } from "./dialog.js";
import { h } from "./dom.js";
import { settingsForm } from "./form.js";
import * as show from "./format.js";
import { whyNotGranted, whyRefused } from "./refusals.js";
import * as route from "./route.js";
import { continuations, isAllowed } from "./schema.js";
import { banner, folded, link, prose } from "./widgets.js";

/**
 * @typedef {object} Task
 * @property {string} [title]
 * @property {Child} [intro]
 * @property {JsonObject} [settings] Filled in.
 * @property {boolean} [mayClear] The task still holds if a filled-in field is emptied.
 * @property {string[]} [first] The settings to show beside those, while the rest is folded away.
 */
/** @typedef {(isDry: boolean, headers: Record<string, string>) => Promise<RunSummary>} Send */
/** @typedef {{body: Child, send: Send, refused: Maybe<string>, dryRunRefused: Maybe<string>}} Way */
/** @typedef {Pick<Context, "me" | "cluster">} Where */

/** Empty for a job with one cluster. @param {Job} job */
export function order({ clusters = [], stages = [] }) {
  return clusters.length > 1 ? stages.map((stage) => stage.join(", ")).join(", then ") : "";
}

/**
 * Starts a policy, by itself or through one of the jobs that can take the task's settings.
 * @param {Where} where @param {string} name The policy's. @param {Task} [task]
 */
export function askToStart(where, name, task = {}) {
  return attempt(`start ${name}`, async () => {
    const [policy, policies, jobs] = await Promise.all([
      get(`/policies/${encodeURIComponent(name)}`),
      get("/policies", { limit: 10000 }),
      get("/jobs", { limit: 10000 }),
    ]);
    const fits = (/** @type {Job} */ job) =>
      job.policy === name &&
      job.clusters?.includes(where.cluster.name) &&
      Object.keys(task.settings ?? {}).every((key) => isAllowed(key, job.trigger_settings));
    const ways = new Map([["", adHoc(where, policy, policies.items, task)]]);
    for (const job of task.title ? jobs.items.filter(fits) : []) {
      ways.set(job.name, ofJob(where, job, policy, policies.items, task));
    }
    // A job knows which hook to call, and may call it.
    const prefersJob = ways.get("")?.refused || policy.description?.grants?.includes("hooks");
    const open = (/** @type {string} */ chosen) => {
      const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) => {
        target.closest("dialog")?.close();
        open(target.value);
      };
      const options = [...ways.keys()].map((job) =>
        h(
          "option",
          { value: job, selected: job === chosen },
          job ? `The job ${job}` : "A run outside any job",
        ),
      );
      const top = [
        h("p", {}, task.intro ?? prose(policy.description?.description ?? "")),
        ways.size > 1 && field("Start it as", h("select", { onchange }, options)),
      ];
      askToRun(task.title ?? `Run ${name}`, top, /** @type {Way} */ (ways.get(chosen)));
    };
    open((prefersJob && [...ways.keys()][1]) || "");
  });
}

/** @param {Where} where @param {Job} job */
export function askToRunJob(where, job) {
  return attempt(`start ${job.name}`, async () => {
    const [policy, policies] = await Promise.all([
      get(`/policies/${encodeURIComponent(job.policy)}`),
      get("/policies", { limit: 10000 }),
    ]);
    const intro = h("p", {}, prose(policy.description?.description ?? ""));
    askToRun(`Run ${job.name}`, intro, ofJob(where, job, policy, policies.items, {}));
  });
}

/** @param {boolean} [checked] */
export function checkbox(checked = false) {
  return /** @type {HTMLInputElement} */ (h("input", { type: "checkbox", checked }));
}

/** What a run that changes the cluster would have to wait for. @param {Cluster} cluster */
export function holdUps({ name, frozen, mover }) {
  return [
    frozen != null &&
      banner("warn", `${name} is frozen, so a run changes nothing until it is unfrozen: `, prose(frozen)),
    mover != null &&
      banner(
        "plain",
        link("runs", mover, `Run ${mover}`),
        " is moving data or restarting nodes. Another run that does so waits for it.",
      ),
  ];
}

/** @param {Where} where @param {Job} job @param {Policy} policy @param {Policy[]} policies @param {Task} task @returns {Way} */
function ofJob(where, job, policy, policies, { settings: given, first, mayClear }) {
  const cluster = where.cluster.name;
  const everywhere = checkbox();
  const inherited = show.asObject(job.settings);
  const allowed = job.trigger_settings;
  const form =
    allowed.length > 0
      ? settingsForm(policy, policies, { inherited, given, allowed, first, mayClear })
      : null;
  const changes = Boolean(policy.description?.grants?.length);
  const body = [
    changes && holdUps(where.cluster),
    changes &&
      !job.window_open &&
      banner("warn", `The job's window is closed, so a run waits for the next: ${job.windows}.`),
    job.approval_on?.includes(cluster) && h("p", {}, "A run waits for approval before its first change."),
    order(job) && !given && h("label.row", {}, everywhere, `Not only on ${cluster}, but on ${order(job)}`),
    form?.node,
    !allowed.includes("*") &&
      h("p.muted", {}, prose("A run can change only the settings that the job lists in `trigger_settings`.")),
    Object.keys(inherited).length > 0 && folded("The job's settings", inherited),
  ];
  const refused = whyRefused(where, { ofJob: true });
  /** @type {Send} */
  const send = (dry_run, headers) =>
    post(
      `/jobs/${encodeURIComponent(job.name)}/runs`,
      { settings: show.asObject(form?.read()), dry_run, cluster: everywhere.checked ? null : cluster },
      headers,
    );
  return { body, send, refused, dryRunRefused: refused };
}

/** @param {Where} where @param {Policy} policy @param {Policy[]} policies @param {Task} task @returns {Way} */
function adHoc(where, policy, policies, { settings: given, first, mayClear }) {
  const { cluster, me } = where;
  const form = settingsForm(policy, policies, { given, first, mayClear });
  const declared = [policy, ...continuations(policy, policies)].flatMap((it) => it.description?.grants ?? []);
  // A built-in policy has the others merely by declaring them.
  const usual = [...new Set(declared)].filter((kind) => kind !== "hooks" && kind !== "retention");
  const [approval, granting, trimming] = [checkbox(true), checkbox(), checkbox()];
  const namesItsHook = "hook" in show.asObject(show.asObject(policy.description?.settings).properties);
  const hooks = textInput({});
  const changes = declared.length > 0;
  const mayTrim = declared.includes("retention") && !whyNotGranted(me, cluster.name, ["retention"]);
  const body = [
    changes && holdUps(cluster),
    form.node,
    declared.includes("hooks") &&
      !namesItsHook &&
      field("Hooks that it may call", hooks, "Separated by commas."),
    usual.length > 0 && !policy.builtin && h("label.row", {}, granting, `Grant it ${usual.join(", ")}`),
    mayTrim &&
      h("label.row", {}, trimming, prose("Let it delete data, if its settings ask for a `retention`")),
    changes &&
      (cluster.needs_approval
        ? h("p", {}, `Every run on ${cluster.name} waits for approval before its first change.`)
        : h("label.row", {}, approval, "Wait for approval before the first change")),
  ];
  /** @type {Send} */
  const send = (dry_run, headers) => {
    const settings = show.asObject(form.read());
    const named = (namesItsHook ? show.asText(settings.hook) : hooks.value).split(",").map((it) => it.trim());
    const kinds = [...(granting.checked ? usual : []), ...(trimming.checked ? ["retention"] : [])];
    const grants = Object.fromEntries(kinds.map((kind) => [kind, ["*"]]));
    if (declared.includes("hooks") && named.some(Boolean)) grants.hooks = named.filter(Boolean);
    const waits = changes && approval.checked && !dry_run;
    return post(
      "/runs",
      {
        policy: policy.name,
        cluster: cluster.name,
        settings,
        grants,
        approval: waits ? "manual" : "none",
        dry_run,
      },
      headers,
    );
  };
  const needed = [...(policy.builtin && me.authenticated ? usual : []), ...(namesItsHook ? ["hooks"] : [])];
  const dryRunRefused = whyRefused(where);
  return { body, send, dryRunRefused, refused: dryRunRefused ?? whyNotGranted(me, cluster.name, needed) };
}

/**
 * Enter in a field takes the dry run.
 * @param {string} title @param {Child} top @param {Way} way @param {{text?: string, kind?: string, hasDryRun?: boolean}} [real]
 */
export function askToRun(title, top, way, { text = "Run now", kind = "primary", hasDryRun = true } = {}) {
  // If an answer is lost and the button is pressed again, the server gives the run that it has made already.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const start = (/** @type {boolean} */ isDry) => async () => {
    const run = await way.send(isDry, { "idempotency-key": `${key}-${isDry}` });
    location.hash = route.to("runs", run.id);
  };
  const dryRun = hasDryRun && !way.dryRunRefused ? [{ text: "Dry run", act: start(true) }] : [];
  ask(title, [top, way.body], [...dryRun, { text, kind, refused: way.refused, act: start(false) }]);
}

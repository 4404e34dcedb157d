// Jobs and policies, and starting a run of either.

import { get } from "../api.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { askToRunJob, askToStart, order } from "../start.js";
import { table } from "../table.js";
import { ago, badge, button, card, heading, link, mayOperate, prose, toneOf } from "../widgets.js";

/** @type {Record<Tone, string>} */
const SIGNS = { good: "✓", bad: "✕", warn: "!", busy: "▸", plain: "–" };

/** @param {Context} context @returns {Promise<Page>} */
export async function jobsPage({ me, cluster }) {
  const [jobs, policies] = await Promise.all([
    get("/jobs", { limit: 10000 }),
    get("/policies", { limit: 10000 }),
  ]);
  const startJob = (/** @type {Job} */ job) => {
    const policy = policies.items.find(({ name }) => name === job.policy);
    return (
      mayOperate(me) &&
      policy &&
      !policy.compiling &&
      startButton(job.name, () => askToRunJob({ me, cluster }, job))
    );
  };
  const jobTable = table(
    jobs.items.filter((job) => (job.clusters ?? []).includes(cluster.name)),
    [
      [
        "Job",
        (job) => [
          h(
            "div.row",
            {},
            link("jobs", job.name, h("strong", {}, job.name)),
            job.approval_on?.includes(cluster.name) && badge("needs approval", "plain"),
          ),
          h("small.muted", {}, job.policy, order(job) && ` on ${order(job)}`),
        ],
      ],
      [
        "Starts",
        (job) => [
          job.schedule && [
            h("div", {}, h("code.whole", {}, job.schedule)),
            h("small.muted", {}, job.timezone),
          ],
          job.events?.map((event) => h("div", {}, show.sentence(event))),
          !job.schedule && !job.events?.length && h("span.muted", {}, "On request"),
        ],
      ],
      [
        "Windows",
        (job) => [
          h("div", {}, show.sentence(job.windows || "always")),
          !job.window_open && badge("closed now", "warn"),
        ],
      ],
      ["Next starts", nextStarts],
      [
        "Recent runs",
        (job) =>
          job.recent_runs.length
            ? h("div.outcomes", {}, job.recent_runs.toReversed().map(outcome))
            : h("span.muted", {}, "None"),
      ],
      [">Start", startJob],
    ],
    "This cluster has no jobs. They are declared in the server's config.",
  );
  const policyTable = table(policies.items, [
    [
      "Policy",
      (policy) => [
        h("div.whole", {}, h("strong", {}, policy.name)),
        h("small.muted", {}, policy.builtin ? "built in" : policy.description?.version),
      ],
    ],
    [
      "What it does",
      (policy) =>
        policy.quarantined
          ? [badge("quarantined", "bad"), " ", policy.quarantined]
          : policy.compiling
            ? badge("compiling", "busy")
            : prose(policy.description?.description ?? ""),
    ],
    [
      "Asks for",
      (policy) =>
        h(
          "div.row",
          {},
          policy.description?.grants?.length
            ? policy.description.grants.map((grant) => badge(grant, "plain"))
            : policy.description && h("span.muted.whole", {}, "Read-only"),
        ),
    ],
    [
      ">Start",
      (policy) =>
        mayOperate(me) &&
        !me.jobs &&
        policy.description &&
        startButton(`policy ${policy.name}`, () => askToStart({ me, cluster }, policy.name)),
    ],
  ]);
  const body = [
    heading("Jobs", null, "A dry run shows what a run would do, and changes nothing."),
    h("div.card", {}, jobTable),
    card("Policies", policyTable),
  ];
  return { title: "Jobs", body };
}

/** @param {string} name @param {() => void} onclick */
function startButton(name, onclick) {
  const start = button("Run…", onclick);
  start.setAttribute("aria-label", `Run ${name}`);
  start.dataset.key = name;
  return start;
}

/** @param {Job} job */
function nextStarts({ next_starts: [first, ...later] }) {
  if (!first) return show.UNKNOWN;
  const times = [first, ...later.slice(0, 2)].map((time) => show.clock(time, { day: true, seconds: false }));
  return [h("div", {}, ago(first)), h("small.muted", {}, [...new Set(times)].join(", "))];
}

/** @param {RunSummary} run */
function outcome(run) {
  const label = `Run ${run.id}${run.rollout ? ` on ${run.cluster}` : ""}: ${show.words(run.state)}${run.dry_run ? " (dry run)" : ""}, ${show.ago(run.created_at)}`;
  return h(
    `a.badge.${toneOf(run.state)}`,
    { href: route.to("runs", run.id), title: label, "aria-label": label },
    SIGNS[toneOf(run.state)],
  );
}

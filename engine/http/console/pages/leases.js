// A cluster's temporary changes, who holds the cluster, and what an admin can do about both.

import { ApiError, get, orError, post } from "../api.js";
import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { explainedBanner, factList, paragraphs } from "../explain.js";
import * as show from "../format.js";
import { whyRefused } from "../refusals.js";
import * as route from "../route.js";
import { banner, button, card, empty, heading, link, mayOperate, prose, unlessError } from "../widgets.js";
import { leaseTable } from "./journal.js";
import { commandOutcome, movesCard, throttlesCard } from "./other-tools.js";

/** The findings about another tool, or another Kastellan, that works on the same cluster. */
const CONFLICTS = ["config-conflict", "second-server"];

/** @param {Context} context @returns {Promise<Page>} */
export async function leasesPage(context) {
  const { cluster, base } = context;
  const id = route.param("run");
  // The leases must not wait for a cluster that is known not to answer.
  const silence = cluster.error ? new ApiError(503, "unknown, since the cluster does not answer.") : null;
  const [leases, moves, throttles, findings, run] = await Promise.all([
    orError(get(`${base}/leases`)),
    silence ?? orError(get(`${base}/moves`)),
    silence ?? orError(get(`${base}/throttles`, { all: true })),
    get(`${base}/findings`, { limit: 10000 }),
    id ? get(`/runs/${encodeURIComponent(id)}`, { actions: 0 }) : null,
  ]);
  const known = leases instanceof ApiError ? null : leases;
  const conflicts = findings.items
    .filter(({ code }) => CONFLICTS.includes(code))
    .map(({ message, remedy }) => explainedBanner("warn", show.sentence(message), prose(remedy)));
  const parts = [
    run && commandOutcome(run),
    cluster.restored && restoredBanner(context),
    known?.held_by && !cluster.restored && holderBanner(context, known.held_by),
    known?.ledger_error &&
      explainedBanner(
        "warn",
        "Another Kastellan's leases may be missing here.",
        prose(`The ledger topic cannot be read: ${known.ledger_error}`),
      ),
    conflicts,
    known
      ? leaseCards(context, known)
      : card(
          "Leases",
          unlessError(leases, () => null),
        ),
    movesCard(context, moves, known?.held_by),
    throttlesCard(context, throttles, leases),
  ];
  const body = [
    heading(
      "Leases and throttles",
      null,
      "A lease is a temporary change, such as a throttle. Kastellan keeps the original value, and puts it back.",
    ),
    parts.map((part) => h("div", {}, part)),
  ];
  // Each drawing reads every topic's config and every broker's directories.
  return { title: "Leases and throttles", body, refreshMs: run && !run.finished_at ? 1000 : 15_000 };
}

/** @param {Context} context @param {Schemas["Leases"]} leases */
function leaseCards(context, { items, held_by: holder, ledger_error: ledgerError }) {
  if (items.length === 0) {
    return card("Leases", empty(ledgerError ? "This Kastellan has no leases." : "There are no leases."));
  }
  /** @param {string} title @param {Lease["state"][]} states @param {string} about @param {(leases: Lease[]) => Child} tools */
  const group = (title, states, about, tools) => {
    const leases = items.filter(({ state }) => states.includes(state));
    return (
      leases.length > 0 &&
      card(title, [h("p.muted", {}, about), leaseTable(leases)], mayOperate(context.me) && tools(leases))
    );
  };
  return [
    group(
      "Leases that are not undone yet",
      ["pending"],
      "They have ended, but the original value is not back. Kastellan keeps trying, for instance until a dead broker returns.",
      () => [button("Try now…", () => askRetry(context)), button("Abandon…", () => askAbandon(context))],
    ),
    group(
      "Leases in use",
      ["held", "replaced"],
      "Each ends with its run, or at its set time. “Replaced” means that someone else has changed the value since.",
      (leases) => button("Release…", () => askReleaseHeld(context, leases)),
    ),
    group(
      "Leases of another Kastellan",
      ["foreign"],
      "They were read from the cluster's ledger topic. The Kastellan that made them undoes them, if it still runs.",
      (leases) =>
        (!holder || leases.some((lease) => lease.expires_at)) &&
        button("End its quota overrides…", () => askEndOverrides(context)),
    ),
  ];
}

/** @param {Context} context @param {string} title @param {Child} body @param {string} text @param {() => Schemas["Release"]} choice */
function askRelease(context, title, body, text, choice) {
  const act = async () => showReleased(await post(`${context.base}/leases/release`, choice()));
  ask(title, body, [{ text, kind: "danger", refused: whyRefused(context, { role: "admin" }), act }]);
}

/** @param {Schemas["Released"]} released */
function showReleased({ undone, abandoned, remaining, notes }) {
  const pending = remaining.filter(({ state }) => state === "pending").length;
  const counts = factList([
    ["Undone", show.counted(undone.length, "lease")],
    abandoned.length > 0 && ["Abandoned", show.counted(abandoned.length, "lease")],
    pending > 0 && ["Cannot be undone yet", show.counted(pending, "lease")],
    remaining.length > pending && ["Still in force", show.counted(remaining.length - pending, "lease")],
  ]);
  ask("What was done", [counts, notes.map((note) => banner("warn", prose(show.sentence(note))))], []);
}

/** @param {Context} context */
function askRetry(context) {
  const body = paragraphs(
    "This puts back the original value of each lease that has ended. Leases in use stay.",
  );
  askRelease(context, "Undo the leases that have ended", body, "Try now", () => ({}));
}

/** @param {Context} context */
function askAbandon(context) {
  const body = paragraphs(
    "Kastellan forgets each lease that it cannot undo now, and never tries again.",
    "Do this only for a broker or a cluster that is gone for good. If it returns, it keeps the leased value.",
  );
  askRelease(context, "Abandon leases", body, "Abandon", () => ({ abandon: true }));
}

/** @param {Context} context @param {Lease[]} leases */
function askReleaseHeld(context, leases) {
  const runs = [...new Set(leases.flatMap(({ run }) => run ?? []))];
  const options = [...runs.map((run) => [run, `Those of run ${run}`]), ["", "All of them"]];
  const which = /** @type {HTMLSelectElement} */ (
    h(
      "select",
      {},
      options.map(([value, text]) => h("option", { value }, text)),
    )
  );
  const body = [
    paragraphs(
      "The original values go back now, and a quota override ends early.",
      "A run that loses its throttles is paused, but its moves in flight go on at full speed. To stop them, cancel the run instead.",
    ),
    field("Which leases", which),
  ];
  askRelease(context, "Release leases", body, "Release", () =>
    which.value ? { run: which.value } : { all: true },
  );
}

/** @param {Context} context */
function askEndOverrides(context) {
  const body = paragraphs(
    "Every quota override that another Kastellan has made ends now, and the original quota goes back.",
  );
  askRelease(context, "End other Kastellans' overrides", body, "End them", () => ({
    foreign_overrides: true,
  }));
}

/** @param {Context} context @param {string} holder */
function holderBanner(context, holder) {
  const body = paragraphs(
    `The cluster is held by ${holder}. Take over only if that Kastellan is gone for good. If it still runs, its runs fail.`,
    "This server then undoes its leases. A throttle stays until the moves that it covers have ended.",
  );
  const takeOver = () =>
    askRelease(context, "Take the cluster over", body, "Take over", () => ({ take_over: true }));
  return explainedBanner(
    "warn",
    "Another Kastellan holds this cluster.",
    `It is ${holder}. This server moves no data until that one has finished, or an admin takes over.`,
    mayOperate(context.me) && button("Take over…", takeOver),
  );
}

/** @param {Context} context */
function restoredBanner(context) {
  const body = paragraphs(
    "This server takes over from the Kastellan that the backup was made of. If that one still moves data here, its runs fail.",
    "Schedules start again. The backup's unfinished runs stay paused until you resume them.",
  );
  const refused = whyRefused(context, { role: "admin" });
  const act = () => post(`${context.base}/unfreeze`);
  const unfreeze = () =>
    ask("Let this server act", body, [{ text: "Take over and unfreeze", kind: "danger", refused, act }]);
  return explainedBanner(
    "warn",
    "This server was restored from a backup, and changes nothing here.",
    [
      "The cluster may have changed since the backup. First cancel the ",
      link("runs", "", "unfinished runs"),
      " that should not go on, and read the leases below.",
    ],
    mayOperate(context.me) && button("Let this server act…", unfreeze),
  );
}

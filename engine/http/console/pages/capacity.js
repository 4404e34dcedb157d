// Each region's traffic against its capacity, with the last report of the `capacity` policy.

import { staleBanner } from "../age.js";
import { get, post } from "../api.js";
import { nameCell } from "../cells.js";
import { chart, sampled, span } from "../chart.js";
import { attempt } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import { whyRefused } from "../refusals.js";
import { DAY_MS, roomNow } from "../room.js";
import { table } from "../table.js";
import { ago, badge, banner, button, card, heading, link, prose, stats } from "../widgets.js";

/** @import { Line } from "../chart.js" */
/** @import { Assessment, RoomNow } from "../room.js" */

/** The one region of a cluster that declares none. */
const WHOLE_CLUSTER = "all";
/** A peak is a mean over minutes, which one sample often exceeds by a little. */
const CLEARLY_ABOVE_PEAK = 1.25;

/** The run whose report is shown, and a later one that has given none. @param {string} cluster */
async function assessments(cluster) {
  /** @type {RunSummary[]} */
  const real = [];
  const hasReport = (/** @type {RunSummary} */ run) => run.state === "succeeded";
  /** @type {Maybe<string>} */
  let cursor = null;
  do {
    /** @type {Schemas["List_RunSummary"]} */
    const page = await get("/runs", { cluster, policy: "capacity", cursor, limit: cursor ? 1000 : 20 });
    real.push(...page.items.filter((run) => !run.dry_run));
    cursor = page.next;
  } while (cursor && !real.some((run) => run.job && hasReport(run)));
  // A job's report has the reservations, which an ad-hoc run may have been started without.
  const shown = real.find((run) => run.job && hasReport(run)) ?? real.find(hasReport);
  const latest = real.find((run) => run.job) ?? real.at(0);
  return { shown, later: latest && latest.id > (shown?.id ?? 0) ? latest : null };
}

/** @param {Context} context @returns {Promise<Page>} */
export async function capacityPage(context) {
  const { me, cluster, base } = context;
  const { secs, control } = span("604800");
  const [regions, { shown, later }, jobs] = await Promise.all([
    get(`${base}/regions`, { limit: 10000 }),
    assessments(cluster.name),
    get("/jobs"),
  ]);
  const run = shown && (await get(`/runs/${shown.id}`, { actions: 0 }));
  const report = /** @type {Maybe<CapacityReport>} */ (run?.report);
  const at = run?.finished_at ?? "";
  const assessment = report?.regions ? { report, at: Date.parse(at) } : null;
  const cards = await Promise.all(
    regions.items.map(async (region) => {
      const query = { metric: "region.bytes_in_per_sec", subject: region.name, last_secs: secs, points: 600 };
      const traffic = await sampled(base, query, { label: "Produced", color: 1, style: "area" });
      return regionCard(region, traffic, assessment);
    }),
  );
  const own = jobs.items.filter(
    (each) => each.policy === "capacity" && each.clusters?.includes(cluster.name),
  );
  const job = own.find(({ name }) => name === shown?.job) ?? own.at(0);
  const assess = () =>
    job
      ? post(`/jobs/${encodeURIComponent(job.name)}/runs`, { cluster: cluster.name })
      : post("/runs", { policy: "capacity", cluster: cluster.name });
  const isHidden = Boolean(me.jobs) && !job;
  const missing = isHidden
    ? `Peaks, headroom and forecasts come from the \`capacity\` job, which ${me.name} may not see.`
    : "Peaks, headroom and forecasts come from the `capacity` policy, which has no report for this cluster yet.";
  const body = [
    heading(
      "Capacity",
      null,
      shown && ["Assessed ", ago(at), " by ", link("runs", shown.id, `run ${shown.id}`), "."],
      [
        control,
        !whyRefused(context, { ofJob: Boolean(job) }) &&
          button("Assess now", () => attempt("assess the capacity", assess)),
      ],
    ),
    staleBanner(cluster),
    h(
      "div",
      {},
      later ? laterBanner(later, Boolean(assessment)) : !assessment && banner("plain", prose(missing)),
    ),
    cards,
    assessment && details(assessment, regions.items),
  ];
  return { title: "Capacity", body, refreshMs: later && !later.finished_at ? 1000 : 5000 };
}

/** @param {RunSummary} run @param {boolean} hasOlder */
function laterBanner({ id, state, error, reason, finished_at: ended }, hasOlder) {
  const fact = !ended
    ? "An assessment has not finished yet. "
    : `The last assessment ${state === "failed" ? "failed" : `was ${state}`}. `;
  const why = error?.message ?? reason;
  return banner(
    !ended ? "busy" : state === "failed" ? "bad" : "warn",
    h("strong", {}, fact),
    why && prose(`${show.sentence(why).replace(/\.$/, "")}. `),
    hasOlder && "The peaks below are from an earlier one. ",
    link("runs", id, `See run ${id}.`),
  );
}

/** @param {Region} region @param {Line} traffic @param {Maybe<Assessment>} assessment */
function regionCard(region, traffic, assessment) {
  const assessed = assessment?.report.regions.find(({ name }) => name === region.name);
  const room = roomNow([region], assessed, assessment);
  const now = Date.now();
  const from = Math.min(now - 60_000, traffic.points[0]?.[0] ?? now);
  const ahead = assessed && assessment && forecast(assessed, room, assessment.at, from);
  /** @param {string} label @param {number} color @param {Maybe<number>} value @param {number} until @returns {Line} */
  const level = (label, color, value, until) => ({
    label,
    color,
    steps: true,
    points: [from, until].map((time) => [time, value ?? null]),
  });
  const lines = [
    traffic,
    level("Capacity now", 5, room.capacity, ahead?.points[1][0] ?? now),
    level(assessed?.reserved_bytes_per_sec ? "Peak and reserved" : "Peak", 2, room.load, now),
    ...(ahead ? [ahead] : []),
  ];
  const alive = `${region.live_brokers} of ${show.counted(region.brokers.length, "broker")} alive`;
  const about = [
    region.live_brokers < region.brokers.length ? badge(alive, "bad") : h("span.muted", {}, alive),
    room.isGuess && badge("the capacity is a guess", "warn"),
  ];
  return card(
    region.name === WHOLE_CLUSTER ? "All brokers" : `Region ${region.name}`,
    [
      assessed && [changes(region, assessed, room), figures(assessed, room)],
      chart(`The traffic of region ${region.name}`, lines),
    ],
    about,
  );
}

/**
 * It reaches half as far ahead as the history reaches back.
 * @param {Room} assessed @param {RoomNow} room @param {number} assessedAt @param {number} from @returns {Line | null}
 */
function forecast({ growth_bytes_per_sec_per_day: growth }, { load }, assessedAt, from) {
  const now = Date.now();
  if (load == null || growth == null || growth <= 0 || now - from <= DAY_MS) return null;
  const ends = [Math.max(assessedAt, from), now + (now - from) / 2];
  return {
    label: "Forecast",
    color: 2,
    style: "dashed",
    points: ends.map((time) => [time, load + (growth * (time - assessedAt)) / DAY_MS]),
  };
}

/** What is no longer as it was assessed. @param {Region} region @param {Room} assessed @param {RoomNow} room */
function changes({ bytes_in_per_sec: traffic }, assessed, room) {
  const peak = assessed.peak_bytes_per_sec;
  return [
    room.hasChanged &&
      banner(
        "warn",
        h("strong", {}, `The capacity is now ${show.rate(room.capacity)}. `),
        `It was ${show.rate(assessed.capacity_bytes_per_sec)} at the assessment. The headroom below uses the capacity now.`,
      ),
    peak != null &&
      (traffic?.value ?? 0) > peak * CLEARLY_ABOVE_PEAK &&
      banner(
        "warn",
        h("strong", {}, `Traffic is now ${show.figure(traffic)}, above the assessed peak. `),
        "If that lasts, there is less headroom than is shown below.",
      ),
  ];
}

/** @param {Maybe<number>} left */
function days(left) {
  if (left == null) return show.UNKNOWN;
  if (left < 1) return left === 0 ? "now" : "under a day";
  return left > 365 ? "over a year" : show.counted(Math.round(left), "day");
}

/** @param {Room} assessed @param {RoomNow} room */
function figures(assessed, room) {
  const isShort = (/** @type {Maybe<number>} */ headroom) => headroom != null && headroom < 0;
  const { growth_bytes_per_sec_per_day: growth, reserved_bytes_per_sec: reserved } = assessed;
  const trend =
    growth == null ? "too little history" : growth > 0 ? `+${show.rate(growth)} a day` : "not growing";
  const toAdd = room.hasChanged ? null : assessed.brokers_to_add;
  return stats([
    [
      "Peak",
      show.rate(assessed.peak_bytes_per_sec),
      room.load == null
        ? "too little history when assessed"
        : reserved > 0 && `and ${show.rate(reserved)} reserved`,
    ],
    [
      "Headroom",
      show.rate(room.headroom),
      room.usedPercent != null && `${show.percent(room.usedPercent)} of ${show.rate(room.capacity)} used`,
      isShort(room.headroom) && "bad",
    ],
    [
      "With one broker fewer",
      show.rate(room.withoutBroker),
      room.withoutRack == null
        ? "of headroom"
        : `of headroom; ${show.rate(room.withoutRack)} with one rack fewer`,
      isShort(room.withoutBroker) && "warn",
    ],
    ["Traffic full in", days(room.daysUntilTrafficFull), trend, room.daysUntilTrafficFull === 0 && "bad"],
    [
      "First disk full in",
      days(room.daysUntilDiskFull),
      room.daysUntilDiskFull == null && "no growth is known",
      room.daysUntilDiskFull === 0 && "bad",
    ],
    [
      "Brokers to add",
      show.count(toAdd),
      room.hasChanged && "assess again to know",
      Boolean(toAdd) && "warn",
    ],
  ]);
}

/** @param {Assessment} assessment @param {Region[]} regions */
function details(assessment, regions) {
  const { reservations = [], logical_clusters: logical = [], notes = [] } = assessment.report;
  const withRoom = logical.map((assessed) => {
    const own = regions.filter((region) => region.logical_clusters.includes(assessed.name));
    return { assessed, room: roomNow(own, assessed, assessment) };
  });
  return [
    reservations.length > 0 &&
      card(
        "Reservations",
        table(reservations, [
          ["Topic", (row) => nameCell(row.topic)],
          [">Still reserved", (row) => show.rate(row.remaining_bytes_per_sec)],
          [">Declared peak", (row) => show.rate(row.peak_bytes_per_sec)],
          [">Peak so far", (row) => show.rate(row.arrived_bytes_per_sec)],
          ["Region", (row) => row.region ?? show.UNKNOWN],
        ]),
      ),
    withRoom.length > 0 &&
      card(
        "Logical clusters",
        table(withRoom, [
          ["Name", (row) => nameCell(row.assessed.name)],
          [">Headroom", (row) => show.rate(row.room.headroom)],
          [">Capacity now", (row) => show.rate(row.room.capacity)],
          [">Peak", (row) => show.rate(row.assessed.peak_bytes_per_sec)],
          [">Reserved", (row) => show.rate(row.assessed.reserved_bytes_per_sec)],
          [">Sum of broker peaks", (row) => show.rate(row.assessed.actual_bytes_per_sec)],
        ]),
      ),
    notes.length > 0 &&
      card(
        "Notes from the assessment",
        h(
          "ul",
          {},
          notes.map((note) => h("li", {}, prose(note))),
        ),
      ),
  ];
}

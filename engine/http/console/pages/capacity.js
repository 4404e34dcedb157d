// Each region's traffic against its capacity, with the last report of the `capacity` policy.

import { get, post } from "../api.js";
import { chart, sampled, span } from "../chart.js";
import { attempt } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { table } from "../table.js";
import { ago, badge, banner, button, card, heading, link, mayOperate, prose, stats } from "../widgets.js";

/** @typedef {import("../chart.js").Line} Line */

const DAY_MS = 86_400_000;

/** @param {Context} context @returns {Promise<Page>} */
export async function capacityPage({ me, cluster, base }) {
  const { secs, control } = span("604800");
  const [regions, runs, jobs] = await Promise.all([
    get(`${base}/regions`),
    get("/runs", { cluster: cluster.name, policy: "capacity", state: "succeeded", limit: 20 }),
    get("/jobs", { limit: 10000 }),
  ]);
  // A job's report has the reservations, which an ad-hoc run may have been started without.
  const real = runs.items.filter((run) => !run.dry_run);
  const last = real.find((run) => run.job) ?? real[0];
  const run = last && (await get(`/runs/${last.id}`, { actions: 0 }));
  const report = /** @type {Maybe<CapacityReport>} */ (run?.report);
  const cards = await Promise.all(
    regions.items.map(async (region) => {
      const query = { metric: "region.bytes_in_per_sec", subject: region.name, last_secs: secs, points: 600 };
      const traffic = await sampled(base, query, { label: "Produced", color: 1, style: "area" });
      return regionCard(
        region,
        traffic,
        report?.regions?.find(({ name }) => name === region.name),
      );
    }),
  );
  const job = jobs.items.find((each) => each.policy === "capacity" && each.cluster === cluster.name);
  const assess = async () => {
    await (job
      ? post(`/jobs/${encodeURIComponent(job.name)}/runs`)
      : post("/runs", { policy: "capacity", cluster: cluster.name }));
    setTimeout(route.refresh, 1000);
  };
  const detail = last
    ? ["Assessed ", ago(last.created_at), " by ", link("runs", last.id, `run ${last.id}`), "."]
    : "Not assessed yet.";
  const body = [
    heading("Capacity", null, detail, [
      control,
      mayOperate(me) && button("Assess now", () => attempt("assess the capacity", assess)),
    ]),
    h(
      "div",
      {},
      !report &&
        banner(
          "plain",
          prose(
            "Peaks, headroom and forecasts come from the `capacity` policy, which has not run on this cluster yet.",
          ),
        ),
    ),
    cards,
    Boolean(report?.reservations?.length) &&
      card("Reservations", reservationTable(report?.reservations ?? [])),
    Boolean(report?.logical_clusters?.length) &&
      card("Logical clusters", logicalTable(report?.logical_clusters ?? [])),
    report?.notes &&
      card(
        "Notes",
        h(
          "ul",
          {},
          report.notes.map((note) => h("li", {}, prose(note))),
        ),
      ),
  ];
  return { title: "Capacity", body, refreshMs: 5000 };
}

/** @param {Region} region @param {Line} traffic @param {Maybe<Room>} room */
function regionCard(region, traffic, room) {
  const now = Date.now();
  const from = Math.min(now - 60_000, traffic.points[0]?.[0] ?? now);
  const load =
    room?.peak_bytes_per_sec == null ? null : room.peak_bytes_per_sec + room.reserved_bytes_per_sec;
  const growth = room?.growth_bytes_per_sec_per_day;
  // The forecast reaches half as far ahead as the history reaches back.
  const until = load != null && growth != null && now - from > DAY_MS ? now + (now - from) / 2 : now;
  /** @type {Line[]} */
  const lines = [
    traffic,
    {
      label: "Capacity",
      color: 5,
      steps: true,
      points: [
        [from, region.capacity_bytes_per_sec],
        [until, region.capacity_bytes_per_sec],
      ],
    },
    {
      label: room?.reserved_bytes_per_sec ? "Peak and reserved" : "Peak",
      color: 2,
      steps: true,
      points: [
        [from, load],
        [now, load],
      ],
    },
  ];
  if (load != null && growth != null && until > now) {
    lines.push({
      label: "Forecast",
      color: 2,
      style: "dashed",
      points: [
        [now, load],
        [until, load + (growth * (until - now)) / DAY_MS],
      ],
    });
  }
  const about = [
    h("span.muted", {}, `${region.live_brokers} of ${show.counted(region.brokers.length, "broker")} alive`),
    region.capacity_is_default && badge("the capacity is a guess", "warn"),
  ];
  return card(
    `Region ${region.name}`,
    [room && figures(room), chart(`The traffic of region ${region.name}`, lines)],
    about,
  );
}

/** @param {Room} room */
function figures(room) {
  const days = (/** @type {Maybe<number>} */ left) =>
    left == null ? show.UNKNOWN : left === 0 ? "now" : show.counted(Math.ceil(left), "day");
  const isShort = (/** @type {Maybe<number>} */ headroom) => headroom != null && headroom < 0;
  const growth = room.growth_bytes_per_sec_per_day;
  const trend =
    growth == null ? "too little history" : growth > 0 ? `+${show.rate(growth)} a day` : "not growing";
  return stats([
    [
      "Peak",
      show.rate(room.peak_bytes_per_sec),
      room.reserved_bytes_per_sec > 0
        ? `and ${show.rate(room.reserved_bytes_per_sec)} reserved`
        : `${show.rate(room.actual_bytes_per_sec)} by broker peaks`,
    ],
    [
      "Headroom",
      show.rate(room.headroom_bytes_per_sec),
      `${show.percent(room.used_percent)} used`,
      isShort(room.headroom_bytes_per_sec) && "bad",
    ],
    [
      "With a broker lost",
      show.rate(room.headroom_one_broker_lost_bytes_per_sec),
      `with a rack: ${show.rate(room.headroom_one_rack_lost_bytes_per_sec)}`,
      isShort(room.headroom_one_broker_lost_bytes_per_sec) && "warn",
    ],
    ["Traffic full in", days(room.days_until_traffic_full), trend],
    [
      "First disk full in",
      days(room.days_until_disk_full),
      room.days_until_disk_full == null && "no growth seen yet",
    ],
    ["Brokers to add", show.count(room.brokers_to_add), null, Boolean(room.brokers_to_add) && "warn"],
  ]);
}

/** @param {Reservation[]} reservations */
function reservationTable(reservations) {
  return table(reservations, [
    ["Topic", (row) => row.topic],
    ["Region", (row) => row.region ?? show.UNKNOWN],
    [">Declared peak", (row) => show.rate(row.peak_bytes_per_sec)],
    [">Has arrived", (row) => show.rate(row.arrived_bytes_per_sec)],
    [">Still reserved", (row) => show.rate(row.remaining_bytes_per_sec)],
  ]);
}

/** @param {Room[]} rooms */
function logicalTable(rooms) {
  return table(rooms, [
    ["Name", (row) => row.name],
    [">Capacity", (row) => show.rate(row.capacity_bytes_per_sec)],
    [">Actual", (row) => show.rate(row.actual_bytes_per_sec), undefined, "The sum of its brokers' peaks"],
    [">Estimated", (row) => show.rate(row.estimated_bytes_per_sec), undefined, "Actual and reserved"],
    [">Peak", (row) => show.rate(row.peak_bytes_per_sec), undefined, "The peak of its brokers' sum"],
    [">Headroom", (row) => show.rate(row.headroom_bytes_per_sec)],
  ]);
}

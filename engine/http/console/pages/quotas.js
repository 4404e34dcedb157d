// Client quotas, and the clients that the brokers are throttling.

import { sampleAge, staleBanner } from "../age.js";
import { get, ifPrompt, orError } from "../api.js";
import { atLeast, nameCell } from "../cells.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import { searchBox, searched, table } from "../table.js";
import { badge, banner, card, empty, heading, prose, unlessError } from "../widgets.js";
import { leaseCard } from "./journal.js";

/** @template T @typedef {import("../table.js").Column<T>} Column */

/** @param {Quota} quota */
function limit({ key, value }) {
  if (key.endsWith("byte_rate")) return show.rate(value);
  const number = value.toLocaleString("en", { maximumSignificantDigits: 6 });
  return key === "request_percentage" ? `${number}%` : `${number}/s`;
}

/** @param {Quota} quota @param {Cluster} cluster */
function isThrottled({ throttled }, { error }) {
  return throttled == null || error ? "unknown" : throttled ? badge("now", "warn") : "no";
}

/** @type {Column<Client>[]} */
const CLIENT_COLUMNS = [
  ["Client", (row) => nameCell(row.subject)],
  [">Delay", (row) => show.duration(row.throttle_ms / 1000)],
  [">Rate", (row) => atLeast(show.rate(row.bytes_per_sec), row.partial)],
  ["Request", (row) => row.request],
  ["On brokers", (row) => row.brokers.join(", ")],
];

/** @param {Schemas["ThrottledClients"]} throttled @param {Cluster} cluster */
function clients({ known, items, unread_brokers: unread }, { error, problems }) {
  if (error) return empty("Unknown, because the cluster does not answer.");
  if (unread.length === 0) {
    return known
      ? table(items, CLIENT_COLUMNS, "Nobody is being throttled.")
      : empty(
          "Unknown. Kastellan needs the brokers' Prometheus endpoints, and Kafka reports clients only once a quota is set.",
        );
  }
  const causes = problems.filter((problem) => problem.includes("Prometheus endpoint"));
  const brokers = `broker${unread.length > 1 ? "s" : ""} ${unread.join(", ")}`;
  return [
    banner(
      "warn",
      h("strong", {}, `Kastellan cannot tell who is throttled on ${brokers}. `),
      causes.length > 0
        ? prose(`${show.sentence(causes[0])}.`)
        : "The config needs a Prometheus endpoint for every broker.",
    ),
    items.length > 0 && table(items, CLIENT_COLUMNS),
  ];
}

/** @param {Context} context @returns {Promise<Page>} */
export async function quotasPage({ cluster, base }) {
  /** @type {Column<Quota>[]} */
  const columns = [
    ["Applies to", (row) => nameCell(row.subject), "subject"],
    [">Per broker", limit, "value"],
    ["Key", (row) => h("code", {}, row.key), "key"],
    ["Throttled", (row) => isThrottled(row, cluster), "throttled"],
  ];
  const [quotas, throttled, leases] = await Promise.all([
    orError(searched(`${base}/quotas`, columns, "The cluster has no quotas.")),
    orError(get(`${base}/throttled`)),
    ifPrompt(`${base}/leases`),
  ]);
  const body = [
    heading("Quotas", null, sampleAge(cluster), searchBox("Search quotas")),
    staleBanner(cluster),
    card(
      "Throttled now",
      unlessError(throttled, (answer) => clients(answer, cluster)),
    ),
    leaseCard("Overrides", leases, (lease) => lease.kind === "quota"),
    card(
      "All quotas",
      unlessError(quotas, (drawn) => drawn),
    ),
  ];
  return { title: "Quotas", body };
}

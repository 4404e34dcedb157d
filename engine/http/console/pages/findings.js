// A cluster's findings, one by one.

import { staleBanner } from "../age.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { paged } from "../table.js";
import { ago, badge, button, empty, heading, link, picker, prose } from "../widgets.js";
import { hiddenFindings } from "./diagnosis.js";

/** @type {Finding["severity"][]} */
export const SEVERITIES = ["critical", "warning", "info"];

/** @param {Context} context @returns {Promise<Page>} */
export async function findingsPage({ cluster, base }) {
  const [code, group] = ["code", "group"].map(route.param);
  const severity = SEVERITIES.find((each) => each === route.param("severity")) ?? "";
  const resolved = route.param("resolved") === "true";
  const [diagnosis, { items, pager }] = await Promise.all([
    get(`${base}/diagnosis`),
    paged(`${base}/findings`, { resolved, severity, code, group }),
  ]);
  const codes = [...diagnosis.groups.flatMap((each) => each.codes), ...items.map((each) => each.code), code];
  const cause = diagnosis.groups.find(({ id }) => id === group);
  const first = { page: null };
  const filters = [
    picker(
      "State",
      "resolved",
      [
        ["", "Open"],
        ["true", "Resolved"],
      ],
      resolved ? "true" : "",
      { ...first, group: null },
    ),
    picker(
      "Severity",
      "severity",
      [["", "Every severity"], ...SEVERITIES.map((each) => [each, show.sentence(each)])],
      severity,
      first,
    ),
    picker(
      "Code",
      "code",
      [...new Set(["", ...codes.toSorted()])].map((each) => [each, each || "Every code"]),
      code,
      first,
    ),
    group && button("Only this cause ✕", () => route.set({ ...first, group: null })),
  ];
  const nothing = () => {
    if (severity || code || group) return empty("No finding matches these filters.");
    const whose = diagnosis.only_jobs ? "Your jobs have" : "The cluster has";
    return empty(`${whose} no ${resolved ? "resolved" : "open"} findings.`);
  };
  const title = resolved ? "Resolved findings" : "Findings";
  const detail = cause
    ? ["Cause: ", prose(cause.title)]
    : "Problems that the health watch and runs have reported.";
  const body = [
    heading(title, null, detail, filters),
    staleBanner(cluster),
    h("div.card", {}, hiddenFindings(diagnosis), items.length > 0 ? items.map(finding) : nothing(), pager),
  ];
  return { title, body };
}

/** A link to the topic or the broker, if the subject is one. @param {string} subject */
function subjectLink(subject) {
  const [, topic, broker] = /^topic (.+)|^broker (\d+)/.exec(subject) ?? [];
  if (topic) return link("topics", topic, subject);
  return broker ? link("brokers", broker, subject) : subject;
}

/** @param {Finding} finding */
function finding({ severity, code, subject, message, remedy, job, run, ...times }) {
  const ended = times.resolved_at;
  const when = ended
    ? [times.expired ? "Expired " : "Resolved ", ago(ended), times.expired && ": nothing checks it any more"]
    : ["Last seen ", ago(times.last_seen_at)];
  return h(
    "div.item",
    {},
    h("div.row", {}, badge(severity), h("strong", {}, subjectLink(subject)), h("code", {}, code)),
    h("p", {}, prose(message)),
    !ended && remedy && h("p", {}, h("strong", {}, "What to do: "), prose(remedy)),
    h(
      "small.muted",
      {},
      [when, ". First seen ", ago(times.first_seen_at), ". Reported by "],
      run ? link("runs", run, `run ${run} of ${job}`) : "the health watch",
      ".",
    ),
  );
}

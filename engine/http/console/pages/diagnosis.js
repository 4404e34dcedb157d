// What is broken, what is at risk and what to do, as the server has grouped it by cause.

import { h } from "../dom.js";
import * as show from "../format.js";
import * as route from "../route.js";
import { ago, badge, banner, button, link, mayOperate, prose, toneOf } from "../widgets.js";
import { partitionsLink } from "./partitions.js";
import { REMEDIES } from "./remedies.js";

/** A group's brokers get a link each, up to this many. */
const MOST_BROKER_LINKS = 3;

/** What follows the count of partitions, and what that means. @type {Partial<Record<PartitionState, string[]>>} */
const BROKEN = {
  offline: ["offline", ": no reads or writes."],
  "under-min-isr": ["under min ISR", ": writes with acks=all fail."],
};

/** The same. @type {Partial<Record<PartitionState, string[]>>} */
const AT_RISK = {
  "under-replicated": ["under-replicated", "."],
  "at-risk": ["at min ISR", ": one more failure stops writes."],
};

/** @param {FindingGroup} group @param {Partial<Record<PartitionState, string[]>>} wording */
function harms(group, wording) {
  return Object.entries(wording).flatMap(([state, [label, meaning]]) =>
    group.harms
      .filter(({ only }) => only === state)
      .map(({ only, missing, partitions }) =>
        h(
          "p",
          {},
          partitionsLink(`${show.counted(partitions, "partition")} ${label}`, { only, missing }),
          meaning,
        ),
      ),
  );
}

/** @param {Context} context @param {FindingGroup} group */
function remedies(context, { remedies, brokers }) {
  const offer = (/** @type {Schemas["Remedy"]} */ name) =>
    button(REMEDIES[name].label, () => REMEDIES[name].open(context, brokers));
  return mayOperate(context.me) && remedies.map(offer);
}

/** @param {FindingGroup} group */
function findingsLink({ id, findings }) {
  const href = route.to("findings", "", { group: id });
  return findings > 0 && h("a", { href }, show.counted(findings, "finding"));
}

/** Says so if the one finding in the title is not the only one. @param {FindingGroup} group */
function others({ id, findings }) {
  return id.startsWith("code:") && findings > 1 && `And ${show.count(findings - 1)} more of this kind.`;
}

/** One urgent group. @param {Context} context @param {FindingGroup} group */
export function cause(context, group) {
  const { id, severity, title, since, detail, advice, brokers } = group;
  /** @param {string} label @param {Child[]} lines */
  const row = (label, lines) => lines.length > 0 && [h("dt", {}, label), h("dd", {}, lines)];
  const elsewhere = brokers.filter((broker) => String(broker) !== context.argument);
  return h(
    `section.banner.cause.${toneOf(severity)}`,
    { "aria-label": title, "data-key": id },
    h("div", {}, h("h2", {}, prose(title)), since && h("small.muted", {}, "first seen ", ago(since))),
    (detail || others(group)) && h("p", {}, prose(detail ?? ""), others(group)),
    h(
      "dl",
      {},
      row("Broken", harms(group, BROKEN)),
      row("At risk", harms(group, AT_RISK)),
      row("What to do", advice ? prose(advice) : []),
    ),
    h(
      "div.row",
      {},
      remedies(context, group),
      id === "leases" && link("leases", "", "Open the leases"),
      elsewhere.slice(0, MOST_BROKER_LINKS).map((broker) => link("brokers", broker, `Open broker ${broker}`)),
      findingsLink(group),
    ),
  );
}

/** One group that can wait. @param {Context} context @param {FindingGroup} group */
export function suggestion(context, group) {
  const { id, severity, title, advice } = group;
  return h(
    "div.item",
    { "data-key": id },
    h("p", {}, badge(severity), " ", h("strong", {}, prose(title)), " ", others(group)),
    h("p.muted", {}, prose(advice)),
    h(
      "div.row",
      {},
      remedies(context, group),
      group.harms.map(({ only, partitions }) =>
        partitionsLink(`List ${show.counted(partitions, "partition")}`, { only }),
      ),
      findingsLink(group),
    ),
  );
}

/** Nothing for a caller who sees every finding. @param {Diagnosis} diagnosis */
export function hiddenFindings({ only_jobs: jobs }) {
  return (
    jobs &&
    h(
      "p.muted",
      {},
      `You see only the findings of these jobs: ${jobs.join(", ") || "none"}. Those of other jobs and of the `,
      "health watch, such as a disk that is filling up, are hidden.",
    )
  );
}

/** The top of the cluster's page. @param {Context} context @param {Diagnosis} diagnosis */
export function urgentCauses(context, diagnosis) {
  const urgent = diagnosis.groups.filter((group) => group.urgent);
  const isWell = urgent.length === 0 && context.cluster.health === "healthy";
  return h(
    "div.diagnosis",
    {},
    urgent.map((group) => cause(context, group)),
    isWell &&
      banner("good", "Every broker is up, and every partition has a leader and all its replicas in sync."),
    hiddenFindings(diagnosis),
  );
}

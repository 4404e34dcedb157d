// The routine operations, under the names that Kafka's operators give them.

import { download } from "../api.js";
import { ask, attempt, field, textInput } from "../dialog.js";
import { h } from "../dom.js";
import { whyRefused } from "../refusals.js";
import * as route from "../route.js";
import { askToStart } from "../start.js";
import { banner, button, card, heading, prose } from "../widgets.js";

/**
 * What must be asked first, because the policy would do something else without it.
 * @typedef {object} Questions
 * @property {[label: string, help: string, pattern?: string][]} fields
 * @property {(answers: string[]) => JsonObject} settings
 */

/**
 * @typedef {object} Operation
 * @property {string} title
 * @property {string} about
 * @property {string} policy
 * @property {JsonObject} [settings]
 * @property {string[]} [first] The settings that its form shows first.
 * @property {Questions} [questions]
 */

export const IDS = String.raw`\s*\d+([\s,]+\d+)*\s*`;

/** @param {string} text */
export const listed = (text) => text.split(/[\s,]+/).filter(Boolean);

/** @type {Operation[]} */
const BALANCE = [
  {
    title: "Rebalance",
    about: "Moves replicas until the brokers' disks and traffic are even. It also fills new brokers.",
    policy: "rebalance",
  },
  {
    title: "Elect preferred leaders",
    about: "Gives each partition back to its first replica, as after a restart. No data is copied.",
    policy: "leader-rebalance",
    settings: { imbalance_percent: 0 },
  },
  {
    title: "Even out leaders",
    about: "Changes which replica is preferred, so that each broker leads its share. No data is copied.",
    policy: "rebalance",
    settings: { leaders_only: true },
  },
  {
    title: "Even out disks",
    about: "Moves replicas between the log directories of each broker. No replica changes broker.",
    policy: "rebalance",
    settings: { disks: true },
  },
];

/** @type {Operation[]} */
const BROKERS = [
  {
    title: "Rolling restart",
    about: "Restarts every broker and controller through a hook, each only once it is safe to stop.",
    policy: "roll",
    first: ["hook", "max_parallel", "canary"],
  },
  {
    title: "Drain brokers",
    about: "Moves every replica off some brokers, live or dead, and keeps new ones away.",
    policy: "rebalance",
    questions: {
      fields: [["Brokers to drain", "Their ids, such as 4, 5.", IDS]],
      settings: ([brokers]) => ({ remove_brokers: listed(brokers).map(Number) }),
    },
  },
  {
    title: "Empty a log directory",
    about: "Moves its replicas to the broker's other directories, and keeps new ones away.",
    policy: "rebalance",
    questions: {
      fields: [
        ["Broker", "Its id.", String.raw`\s*\d+\s*`],
        ["Log directory", "Its path, as the broker's page shows it."],
      ],
      settings: ([broker, path]) => ({ remove_disks: [`${broker}:${path}`] }),
    },
  },
];

/** @type {Questions["fields"][0]} */
const TOPIC_NAMES = ["Topics", "Their exact names, separated by commas.", String.raw`.*[^\s,].*`];

/** @type {Operation[]} */
const TOPICS = [
  {
    title: "Change replication factor",
    about: "Adds or removes replicas of some topics, spread over the racks.",
    policy: "rebalance",
    questions: {
      fields: [
        TOPIC_NAMES,
        ["Replication factor", "How many replicas each partition should have.", String.raw`\s*[1-9]\d*\s*`],
      ],
      settings: ([topics, factor]) => ({
        replication_factors: Object.fromEntries(listed(topics).map((topic) => [topic, Number(factor)])),
      }),
    },
  },
  {
    title: "Move topics",
    about: "Puts all the replicas of some topics on the brokers that you name.",
    policy: "rebalance",
    questions: {
      fields: [TOPIC_NAMES, ["To brokers", "Their ids, such as 7, 8, 9.", IDS]],
      // The policy takes regular expressions, in which a name's dot would match other topics too.
      settings: ([topics, brokers]) => ({
        topics: listed(topics).map((topic) => topic.replace(/[^\w-]/g, "\\$&")),
        brokers: listed(brokers).map(Number),
      }),
    },
  },
  {
    title: "Run a reassignment file",
    about: "Carries out Kafka's reassignment JSON, a few moves at a time and under a throttle.",
    policy: "migrate",
    first: ["plan", "throttle"],
  },
];

/** @type {Operation} */
const LIMIT = {
  title: "Limit a client",
  about: "Sets an emergency quota for a user or a client id, which ends by itself.",
  policy: "quotas",
  settings: { override: { for: "1h" } },
};

/** @type {Operation} */
const AUDIT = {
  title: "Audit",
  about: "Looks for what endangers data or availability, and reports findings. It changes nothing.",
  policy: "audit",
};

/** @param {Context} context @returns {Promise<Page>} */
export async function operationsPage(context) {
  const { cluster, base } = context;
  // A caller who is limited to some jobs may have one that fits.
  const refused = whyRefused(context, { ofJob: true });
  const offer = (/** @type {Operation} */ operation) =>
    task(`${operation.title}…`, operation.about, () => start(context, operation), Boolean(refused));
  const safeToStop = task(
    "Safe to stop?",
    "Says whether some brokers or controllers can be stopped now. It changes nothing.",
    () => (location.hash = route.to("safe-to-stop")),
  );
  const voters = task(
    "Controllers and upgrades",
    "Shows the KRaft quorum. From there you change its voters, or finalize an upgrade.",
    () => (location.hash = route.to("controllers")),
  );
  const snapshot = task(
    "Download a snapshot",
    "A JSON file of brokers, topics, configs and groups, for plans and tests. It holds no records.",
    () => attempt("take a snapshot", () => download(`${base}/snapshot`, `${cluster.name}.json`)),
  );
  const body = [
    heading("Operations", null, "Each offers a dry run, which shows what it would do and changes nothing."),
    h("div", {}, refused && banner("plain", h("strong", {}, "You cannot start a run. "), prose(refused))),
    card("Brokers", [safeToStop, BROKERS.map(offer), voters]),
    card("Balance", BALANCE.map(offer)),
    card("Topics and clients", [...TOPICS, LIMIT].map(offer)),
    card("Inspect", [offer(AUDIT), snapshot]),
  ];
  return { title: "Operations", body };
}

/** @param {string} label @param {string} about @param {() => unknown} onclick */
function task(label, about, onclick, isRefused = false) {
  const starter = button(label, onclick);
  starter.toggleAttribute("disabled", isRefused);
  return h("div.task", {}, starter, h("p.muted", {}, about));
}

/** @param {Context} context @param {Operation} operation */
function start(context, { title, about, policy, settings, first, questions }) {
  /** @param {JsonObject} [filled] @param {Child} [said] */
  const open = (filled, said) =>
    askToStart(context, policy, { title, intro: [about, said], settings: filled, first });
  if (!questions) return open(settings);
  const inputs = questions.fields.map(([, , pattern]) => textInput({ required: true, pattern }));
  const fields = questions.fields.map(([label, help], at) => field(label, inputs[at], help));
  const act = () => {
    const answers = inputs.map((input) => input.value.trim());
    const said = questions.fields.map(([label], at) => [" ", h("strong", {}, `${label}: ${answers[at]}.`)]);
    return open(questions.settings(answers), said);
  };
  ask(title, [h("p", {}, about), h("div.fields", {}, fields)], [{ text: "Next", kind: "primary", act }]);
}

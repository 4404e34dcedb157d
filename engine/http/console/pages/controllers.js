// The KRaft quorum and the cluster's metadata.version, as Kafka describes them now.

import { ApiError, get, orError } from "../api.js";
import { ask, field, textInput } from "../dialog.js";
import { h } from "../dom.js";
import { explainedBanner, factList, paragraphs } from "../explain.js";
import * as show from "../format.js";
import { whyRefused } from "../refusals.js";
import { askToStart } from "../start.js";
import { table } from "../table.js";
import { badge, button, card, heading, mayOperate, unlessError } from "../widgets.js";
import { IDS, listed } from "./operations.js";

/** @typedef {Schemas["QuorumView"]} Quorum */

/** Kafka tells only the level. These are the names that its own tools give to levels 7 and up. */
const LEVEL_NAMES = Object.entries({
  3.3: [3],
  3.4: [0],
  3.5: [0, 1, 2],
  3.6: [0, 1, 2],
  3.7: [0, 1, 2, 3, 4],
  3.8: [0],
  3.9: [0],
  "4.0": [0, 1, 2, 3],
  4.1: [0, 1],
  4.2: [0, 1],
  4.3: [0],
  4.4: [0, 1, 2],
}).flatMap(([release, steps]) => steps.map((step) => `${release}-IV${step}`));
const FIRST_NAMED_LEVEL = 7;

/** @param {Context} context @returns {Promise<Page>} */
export async function controllersPage(context) {
  const [quorum, levels] = await Promise.all([
    orError(get(`${context.base}/quorum`)),
    orError(get(`${context.base}/metadata-version`)),
  ]);
  const body = [
    heading("Controllers", null, "The voters elect the active controller, and need a majority to do so."),
    h(
      "div",
      {},
      quorum instanceof ApiError
        ? card(
            "Voters",
            unlessError(quorum, () => null),
          )
        : members(context, quorum),
    ),
    card(
      "Metadata version",
      unlessError(levels, (known) => version(context, known)),
    ),
  ];
  return { title: "Controllers", body, refreshMs: 5000 };
}

/** @param {Context} context @param {Quorum} quorum */
function members(context, quorum) {
  const change = mayOperate(context.me) && button("Change voters…", () => askVoters(context, quorum));
  return [
    strength(quorum),
    card("Voters", memberTable(quorum.voters, quorum.leader), change),
    card("Observers", [
      h("p.muted", {}, "They copy the metadata log and have no vote: brokers, and new controllers."),
      memberTable(quorum.observers, null),
    ]),
  ];
}

/** @param {Quorum} quorum */
function strength({ leader, epoch, voters }) {
  if (leader == null) {
    return explainedBanner("bad", "There is no active controller.", "No partition can get a new leader.");
  }
  const active = `Node ${leader} is the active controller, in epoch ${epoch}.`;
  if (voters.some((voter) => voter.caught_up == null)) {
    return explainedBanner("warn", "Kafka does not tell whether every voter is caught up.", active);
  }
  const ready = voters.filter((voter) => voter.caught_up).length;
  const spare = ready - (Math.floor(voters.length / 2) + 1);
  const count = `Voters caught up: ${ready} of ${voters.length}.`;
  if (spare < 0) return explainedBanner("bad", `${count} That is no majority.`, active);
  const margin = spare ? `The quorum can lose ${spare} of them.` : "The quorum cannot lose any of them.";
  return explainedBanner(spare && ready === voters.length ? "good" : "warn", `${count} ${margin}`, active);
}

/** @param {Schemas["QuorumMember"][]} nodes @param {Maybe<number>} leader */
function memberTable(nodes, leader) {
  const state = (/** @type {Schemas["QuorumMember"]} */ { id, caught_up: isCaughtUp }) => {
    if (id === leader) return badge("active", "busy");
    if (isCaughtUp == null) return badge("unknown", "plain");
    return isCaughtUp ? badge("caught up", "good") : badge("behind or down", "bad");
  };
  /** @type {import("../table.js").Column<Schemas["QuorumMember"]>[]} */
  const columns = [
    ["Node", (node) => node.id],
    ["State", state],
    [">Lag in records", (node) => show.count(node.lag)],
    [
      ">Last fetch",
      ({ id, secs_since_fetch: secs }) =>
        id === leader || secs == null ? show.UNKNOWN : `${show.duration(secs)} ago`,
    ],
    ["Listens on", (node) => node.endpoints.join(", ") || show.UNKNOWN],
  ];
  return table(nodes, nodes.some((node) => node.endpoints.length) ? columns : columns.slice(0, -1));
}

/** @param {Context} context @param {Quorum} quorum */
function askVoters(context, quorum) {
  const title = "Change voters";
  const now = quorum.voters.map((voter) => voter.id).join(", ");
  const voters = textInput({ value: now, required: true, pattern: IDS });
  const endpoints = textInput({ pattern: String.raw`([\s,]*\d+=[^\s,]+)*\s*` });
  const act = () => {
    const ids = listed(voters.value).map(Number);
    return askToStart(context, "voters", {
      title,
      intro: `The voters are ${now}, and will be ${ids.join(", ")}.`,
      settings: {
        voters: ids,
        endpoints: Object.fromEntries(listed(endpoints.value).map((pair) => pair.split("=", 2))),
      },
    });
  };
  const refused = quorum.dynamic
    ? whyRefused(context, { ofJob: true })
    : "This quorum is static: its voters are fixed by `controller.quorum.voters`. From Kafka 4.1, " +
      "`kafka-features.sh upgrade --feature kraft.version=1` makes it dynamic.";
  const body = [
    paragraphs(
      "Start a new controller first, and wait until it is an observer that has caught up. " +
        "The run adds voters before it removes any, one at a time.",
    ),
    field("Voters", voters, "The ids of all the nodes that should vote."),
    field("Where each new voter listens", endpoints, "Such as 14=controller-4:9093."),
  ];
  ask(title, body, [{ text: "Next", kind: "primary", refused, act }]);
}

/** @param {number} level */
function levelName(level) {
  const name = LEVEL_NAMES[level - FIRST_NAMED_LEVEL];
  return name ? `${name} (level ${level})` : `level ${level}`;
}

/** @param {Context} context @param {Schemas["MetadataLevels"]} levels */
function version(context, { finalized, supported }) {
  const finalize = () =>
    askToStart(context, "roll", {
      title: "Finalize the upgrade",
      intro: `This raises metadata.version to ${levelName(supported)}, which cannot be undone, so the run waits for an approval. It must name a hook, but restarts nothing while “brokers” stays empty.`,
      first: ["hook"],
      settings: { brokers: [], finalize: true },
    });
  return [
    factList([
      ["In use", levelName(finalized)],
      ["Every live broker supports", levelName(supported)],
    ]),
    supported > finalized &&
      explainedBanner(
        "plain",
        "An upgrade has not been finalized.",
        "Until it is, the brokers can go back to the older release.",
        mayOperate(context.me) && button("Finalize…", finalize),
      ),
  ];
}

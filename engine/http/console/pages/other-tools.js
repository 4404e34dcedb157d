// The moves and throttles that a cluster has now, and ending those of other tools.

import { ApiError, post } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { explainedBanner, paragraphs, rowButton } from "../explain.js";
import * as show from "../format.js";
import { whyRefused } from "../refusals.js";
import * as route from "../route.js";
import { table } from "../table.js";
import { banner, button, card, link, mayOperate, prose, unlessError } from "../widgets.js";
import { change, settingValue } from "./journal.js";

/** @typedef {Schemas["BrokerMove"] | Schemas["DirMove"]} InFlight */

const MAX_ROWS = 50;
/** The resource whose configs every broker inherits. */
const DEFAULT = "cluster default";

/** @template T @param {T[]} rows @param {import("../table.js").Column<T>[]} columns @param {string} ifEmpty */
function firstRows(rows, columns, ifEmpty) {
  return [
    table(rows.slice(0, MAX_ROWS), columns, ifEmpty),
    rows.length > MAX_ROWS && h("p.muted", {}, `And ${show.count(rows.length - MAX_ROWS)} more.`),
  ];
}

/** @param {string} what @param {number[]} brokers @param {string} why */
function unknownOn(what, brokers, why) {
  const named = `${brokers.length === 1 ? "broker" : "brokers"} ${brokers.join(", ")}`;
  return brokers.length > 0 && banner("warn", `${what} of ${named} are unknown: ${why}.`);
}

/** @param {Context} context @param {Maybe<string>} holder */
function whyNot(context, holder) {
  return (
    whyRefused(context, { changesKafka: true }) ??
    (holder && "Another Kastellan holds this cluster. Use that one, or take over first.")
  );
}

/** @param {Context} context @param {Schemas["MovesInFlight"] | ApiError} answer @param {Maybe<string>} holder */
export function movesCard(context, answer, holder) {
  const moves = answer instanceof ApiError ? [] : [...answer.between_brokers, ...answer.between_dirs];
  const foreign = moves.filter(({ run }) => !run);
  const mayCancel = mayOperate(context.me);
  /** @type {import("../table.js").Column<InFlight>[]} */
  const columns = [
    ["Partition", (move) => link("topics", move.topic, `${move.topic}-${move.partition}`)],
    [
      "Replicas",
      (move) =>
        "broker" in move
          ? change(`${move.broker}:${move.from ?? show.UNKNOWN}`, `${move.broker}:${move.to ?? show.UNKNOWN}`)
          : change(`[${move.from}]`, `[${move.to}]`),
    ],
    [
      "Started by",
      ({ run }) =>
        run ? link("runs", run, `Run ${run}`) : holder ? "Another Kastellan or tool" : "Another tool",
    ],
    [
      ">",
      (move) =>
        mayCancel && !move.run && rowButton("Cancel", nameOf(move), () => askCancel(context, [move], holder)),
    ],
  ];
  const body = unlessError(answer, ({ unread_brokers: unread }) => [
    unknownOn("Moves between the directories", unread, "Kafka did not describe the directories"),
    firstRows(
      [...foreign, ...moves.filter(({ run }) => run)],
      columns,
      unread.length ? "No other move is in flight." : "Nothing is moving.",
    ),
  ]);
  const all =
    mayCancel &&
    foreign.length > 1 &&
    button(`Cancel ${show.count(foreign.length)} moves of other tools…`, () =>
      askCancel(context, foreign, holder),
    );
  return card("Moves in flight", body, all);
}

/** @param {InFlight} move */
function nameOf(move) {
  return `${move.topic}-${move.partition}${"broker" in move ? ` on broker ${move.broker}` : ""}`;
}

/** @param {Context} context @param {InFlight[]} moves @param {Maybe<string>} holder */
function askCancel(context, moves, holder) {
  const ids = {
    partitions: moves.flatMap((it) => ("broker" in it ? [] : { topic: it.topic, partition: it.partition })),
    replicas: moves.flatMap((it) =>
      "broker" in it ? { topic: it.topic, partition: it.partition, broker: it.broker } : [],
    ),
  };
  const act = async () => route.set({ run: (await post(`${context.base}/moves/cancel`, ids)).id });
  const body = paragraphs(
    "The replicas stay where they were, and what has been copied is thrown away. A move goes on if cancelling it would lose data or stop writes.",
    "Kafka does not keep the order of the replicas, so the preferred leader may change.",
    "Stop the other tool first, or it may start the move again.",
  );
  const isOne = moves.length === 1;
  ask(isOne ? `Cancel the move of ${nameOf(moves[0])}` : `Cancel ${show.count(moves.length)} moves`, body, [
    {
      text: isOne ? "Cancel the move" : "Cancel the moves",
      kind: "danger",
      refused: whyNot(context, holder),
      act,
    },
  ]);
}

/** @param {Context} context @param {Schemas["Throttles"] | ApiError} answer @param {Schemas["Leases"] | ApiError} leases */
export function throttlesCard(context, answer, leases) {
  const title = "Throttles of other tools";
  if (answer instanceof ApiError)
    return card(
      title,
      unlessError(answer, () => null),
    );
  if (leases instanceof ApiError) {
    return card(
      title,
      banner("warn", "They cannot be told from Kastellan's own until the leases can be read."),
    );
  }
  const leased = new Set(leases.items.map(({ resource, key }) => `${resource} ${key}`));
  const unleased = answer.items.filter(({ resource, key }) => !leased.has(`${resource} ${key}`));
  const foreign = unleased.filter(({ resource }) => resource !== DEFAULT);
  const body = [
    unknownOn("The throttles", answer.down, "a broker's config cannot be read while it is down"),
    foreign.length > 0 &&
      !answer.moving &&
      banner(
        "warn",
        "Nothing is moving, so these are left over. They can slow a replica that has to catch up.",
      ),
    unleased.length > foreign.length &&
      h(
        "p.muted",
        {},
        prose(
          "Kastellan does not clear the cluster default. Use `kafka-configs.sh --entity-type brokers --entity-default` for that.",
        ),
      ),
    firstRows(
      unleased,
      [
        ["On", (it) => it.resource],
        ["Key", (it) => h("code", {}, it.key)],
        ["Value", (it) => settingValue(it.key, it.value)],
      ],
      answer.down.length ? "The live brokers and the topics have none." : "No broker or topic has one.",
    ),
  ];
  const clear = () => {
    const topics = [...new Set(foreign.flatMap(({ resource }) => /^topic (.*)/.exec(resource)?.[1] ?? []))];
    const act = async () =>
      route.set({ run: (await post(`${context.base}/throttles/clear`, { topics })).id });
    const refused =
      whyNot(context, leases.held_by) ||
      (answer.moving ? "A move is in flight, and may need them. Let it finish, or cancel it first." : null);
    const effect = `This removes ${show.counted(foreign.length, "throttle setting")} from brokers and topics. Kastellan's own leases stay.`;
    ask("Clear throttles", paragraphs(effect), [{ text: "Clear", kind: "danger", refused, act }]);
  };
  return card(title, body, foreign.length > 0 && mayOperate(context.me) && button("Clear…", clear));
}

/** Such a run also succeeds where it has had to leave things as they were. @param {Run} run */
export function commandOutcome({ id, policy, state, report, error, reason, finished_at: finishedAt }) {
  const see = link("runs", id, `See run ${id}`);
  if (state !== "succeeded") {
    const why = prose(show.sentence(error?.message ?? reason ?? ""));
    return explainedBanner(finishedAt ? "bad" : "busy", `Run ${id}: ${show.words(state)}.`, why, see);
  }
  const { refused, moving, down } = show.asObject(report);
  const left = show.asArray(refused).map(show.asObject);
  if (left.length > 0) {
    const reasons = left
      .slice(0, 5)
      .map((it) => `${show.asText(it.topic)}-${show.asNumber(it.partition)}: ${show.asText(it.reason)}`);
    return explainedBanner(
      "warn",
      `${show.counted(left.length, "move")} could not be cancelled.`,
      reasons.join("; "),
      see,
    );
  }
  if (moving) return explainedBanner("warn", "No throttle was cleared.", "A move is in flight.", see);
  if (show.asArray(down).length > 0) {
    const kept = `These brokers are down, and keep theirs: ${show.asArray(down).join(", ")}.`;
    return explainedBanner("warn", "The throttles of the live brokers were cleared.", kept, see);
  }
  const done = {
    "cancel-moves": "The moves were cancelled.",
    "clear-throttles": "The throttles were cleared.",
  };
  return explainedBanner("good", new Map(Object.entries(done)).get(policy) ?? `Run ${id}: succeeded.`, see);
}

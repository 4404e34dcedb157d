// What an operator can do to one broker.

import { post } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import { whyRefused } from "../refusals.js";
import { askToStart } from "../start.js";
import { banner, button, card, mayOperate } from "../widgets.js";
import { REMEDIES } from "./remedies.js";

/** @typedef {[label: string, effect: string, open: () => unknown]} Operation */
/** @typedef {{text: string, open: () => unknown}} NextStep */

/**
 * A mark moves nothing by itself, so the dialog also offers the run that does.
 * @param {Context} context @param {number} id
 * @param {"cordon" | "uncordon" | "demote" | "undemote" | "restore"} verb
 * @param {{text: string, title: string, effect: string, next?: NextStep | false}} words
 */
function askToMark(context, id, verb, { text, title, effect, next }) {
  const [refused, act] = [whyRefused(context), () => post(`${context.base}/brokers/${id}/${verb}`)];
  const both =
    next && !refused ? [{ text: `${text} and ${next.text}…`, act: () => act().then(next.open) }] : [];
  ask(title, effect, [{ text, kind: "primary", refused, act }, ...both]);
}

/** It honours the marks, and remembers the order that a demotion changed. @param {Context} context @param {string} title */
function askToMoveLeaders(context, title) {
  return askToStart(context, "rebalance", {
    title,
    intro:
      "Demoted brokers lose their leaders, and brokers that are no longer demoted get theirs back. No data is copied.",
    settings: { leaders_only: true },
  });
}

/** @param {Context} context @param {Broker} broker @returns {Operation} */
function cordoning(context, { id, marks, replicas, alive }) {
  const cordon = () =>
    askToMark(context, id, "cordon", {
      text: "Cordon",
      title: `Cordon broker ${id}`,
      effect:
        `No run gives it a new replica. This moves nothing: it keeps its ${show.counted(replicas, "replica")}. ` +
        "Kafka does not know of the mark, and may still put new topics on it.",
      next: replicas > 0 && { text: "drain", open: () => REMEDIES.drain.open(context, [id]) },
    });
  const uncordon = () =>
    askToMark(context, id, "uncordon", {
      text: "End cordon",
      title: `End the cordon of broker ${id}`,
      effect: "Runs may give it replicas again. This moves nothing, and its other marks stay.",
      next: alive && { text: "fill it", open: () => REMEDIES.rebalance.open(context, [id]) },
    });
  return marks.includes("cordoned")
    ? ["End cordon…", "Let runs give it replicas again.", uncordon]
    : ["Cordon…", "Keep runs from giving it new replicas.", cordon];
}

/** @param {Context} context @param {Broker} broker @returns {Operation} */
function demoting(context, { id, marks, leaders, alive }) {
  const demote = () =>
    askToMark(context, id, "demote", {
      text: "Demote",
      title: `Demote broker ${id}`,
      effect:
        `No run makes it a leader. This moves no leader: it goes on leading ${show.counted(leaders, "partition")} ` +
        "until a run moves them. Kafka does not know of the mark, and may still elect it.",
      next: leaders > 0 && {
        text: "move its leaders",
        open: () => askToMoveLeaders(context, `Move the leaders off broker ${id}`),
      },
    });
  const undemote = () =>
    askToMark(context, id, "undemote", {
      text: "End demotion",
      title: `End the demotion of broker ${id}`,
      effect: "Runs may make it a leader again. This moves no leader, and its other marks stay.",
      next: alive && {
        text: "give its leaders back",
        open: () => askToMoveLeaders(context, `Give broker ${id} its leaders back`),
      },
    });
  return marks.includes("demoted")
    ? ["End demotion…", "Let runs make it a leader again.", undemote]
    : ["Demote…", "Keep runs from making it a leader.", demote];
}

/** @param {Context} context @param {Broker} broker @returns {(Operation | false)[]} */
function ofDisks(context, { id, marks, log_dirs: dirs }) {
  const evenOut = () =>
    askToStart(context, "rebalance", {
      title: "Even out the disks",
      intro: `On every broker, not only broker ${id}, replicas move from fuller log directories to emptier ones. No replica changes broker.`,
      settings: { disks: true },
    });
  const restore = () =>
    askToMark(context, id, "restore", {
      text: "Use all disks",
      title: `Use all disks of broker ${id} again`,
      effect:
        "Runs may put replicas in all its log directories again. This also ends any cordon and demotion of the broker.",
    });
  const isKeptEmpty =
    marks.some((mark) => mark.startsWith("removed-dir:")) || dirs.some((dir) => dir.cordoned);
  return [
    dirs.filter((dir) => !dir.failed).length > 1 && [
      "Even out disks…",
      "Balance the log directories of each broker.",
      evenOut,
    ],
    isKeptEmpty && ["Use all disks…", "Let runs fill its emptied log directories again.", restore],
  ];
}

/** @param {Context} context @param {Broker} broker @param {LogDir} dir */
export function emptyDirButton(context, { id, log_dirs: dirs }, { path, failed }) {
  const where = failed
    ? "are copied from their leaders to other brokers"
    : "move to the broker's other log directories";
  const open = () =>
    askToStart(context, "rebalance", {
      title: `Empty ${path} of broker ${id}`,
      intro: `Its replicas ${where}. Later runs keep it empty.`,
      settings: { remove_disks: [`${id}:${path}`] },
    });
  return mayOperate(context.me) && dirs.length > 1 && button("Empty…", open);
}

/** For a mark that has not had its effect yet. @param {Context} context @param {Broker} broker */
export function unfinishedDemotion(context, { id, marks, leaders }) {
  const move = () => askToMoveLeaders(context, `Move the leaders off broker ${id}`);
  return (
    marks.includes("demoted") &&
    leaders > 0 &&
    banner(
      "warn",
      `It is demoted, but still leads ${show.counted(leaders, "partition")}. `,
      mayOperate(context.me) && button("Move its leaders…", move),
    )
  );
}

/** @param {Context} context @param {Broker} broker */
export function operations(context, broker) {
  const { id, alive, replicas, marks } = broker;
  const remedy = (/** @type {Schemas["Remedy"]} */ name) => () => REMEDIES[name].open(context, [id]);
  const refuseToForget = () => {
    const refused = `It still holds ${show.counted(replicas, "replica")}. Drain it first.`;
    ask(`Forget broker ${id}`, null, [{ text: "Forget", refused, act: async () => {} }]);
  };
  /** @type {(Operation | false)[]} */
  const all = [
    [
      "Restart…",
      alive ? "Restart it safely, through your hook." : "Start it again, through your hook.",
      remedy("restart"),
    ],
    replicas > 0 && ["Drain…", "Move all its replicas to other brokers.", remedy("drain")],
    alive &&
      !marks.includes("cordoned") && [
        "Fill…",
        "Give a new broker its share of the data.",
        remedy("rebalance"),
      ],
    cordoning(context, broker),
    demoting(context, broker),
    ...ofDisks(context, broker),
    !alive && [
      "Forget…",
      "For a broker that is gone for good.",
      replicas > 0 ? refuseToForget : remedy("forget"),
    ],
  ];
  const line = (/** @type {Operation | false} */ operation) =>
    operation && h("div", {}, button(operation[0], operation[2]), h("span.muted", {}, operation[1]));
  return mayOperate(context.me) && card("Operations", h("div.operations", {}, all.map(line)));
}

// The dialogs that put something right. The diagnosis and a broker's page both open them.

import { post } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import * as show from "../format.js";
import { whyRefused } from "../refusals.js";
import * as route from "../route.js";
import { askToStart } from "../start.js";

/** @typedef {{label: string, open: (context: Context, brokers: number[]) => unknown}} Remedy */

/** @param {number[]} ids */
const named = (ids) => `broker${ids.length === 1 ? "" : "s"} ${ids.join(", ")}`;

/** @type {Record<Schemas["Remedy"], Remedy>} */
export const REMEDIES = {
  restart: {
    label: "Restart…",
    open: (context, brokers) =>
      askToStart(context, "roll", {
        title: `Restart ${named(brokers)}`,
        intro:
          "Kastellan waits until the restart is safe, moves the leaders away, and calls your restart hook. " +
          "When the broker is back in sync, it gets its leaders back. A broker that is down first gets 30 seconds " +
          "to come back by itself.",
        settings: { brokers },
      }),
  },
  drain: {
    label: "Move replicas away…",
    open: (context, brokers) =>
      askToStart(context, "rebalance", {
        title: `Drain ${named(brokers)}`,
        intro:
          `Kastellan cordons ${named(brokers)} and moves every replica to other brokers. If a broker is down, ` +
          "the data is copied from the other replicas. A dry run shows how much is copied, and how long that takes.",
        settings: { remove_brokers: brokers },
      }),
  },
  "replace-lost-replicas": {
    label: "Replace lost replicas…",
    open: (context) =>
      askToStart(context, "rebalance", {
        title: "Replace the lost replicas",
        intro:
          "Each replica that was on a failed disk is copied from its leader to another broker. Nothing else moves.",
        settings: { heal_only: true },
      }),
  },
  "move-leaders-away": {
    label: "Move leaders away…",
    open: (context, brokers) =>
      askToStart(context, "rebalance", {
        title: `Move the leaders off ${named(brokers)}`,
        intro: "Other in-sync replicas become the leaders. No data is copied.",
        settings: { demote_brokers: brokers },
      }),
  },
  "elect-preferred-leaders": {
    label: "Elect preferred leaders…",
    open: (context) =>
      askToStart(context, "leader-rebalance", {
        title: "Elect the preferred leaders",
        intro:
          "Each partition's first replica becomes its leader, if it is in sync and its broker is not demoted.",
        settings: { imbalance_percent: 0 },
      }),
  },
  rebalance: {
    label: "Rebalance…",
    open: (context) =>
      askToStart(context, "rebalance", {
        title: "Rebalance the cluster",
        intro:
          "Kastellan moves replicas and leaders until every broker has its share, and so fills a new broker. " +
          "A dry run shows how much is copied, and how long that takes.",
      }),
  },
  forget: { label: "Forget…", open: askToForget },
  "release-leases": { label: "Undo now…", open: askToRelease },
};

/** @param {Context} context @param {number[]} ids */
function askToForget(context, ids) {
  const held = "The broker must be down and hold no replicas.";
  const choice = (/** @type {"forget" | "unregister"} */ verb) => async () => {
    for (const id of ids) await post(`${context.base}/brokers/${id}/${verb}`);
    location.hash = route.to("cluster");
  };
  ask(
    `Forget ${named(ids)}`,
    [
      h("p", {}, `Kastellan stops reporting a forgotten broker as down, unless it comes back. ${held}`),
      h("p", {}, "A KRaft cluster goes on listing it as fenced until it is also unregistered."),
    ],
    [
      {
        text: "Forget",
        kind: "primary",
        refused: whyRefused(context, { role: "admin" }),
        act: choice("forget"),
      },
      {
        text: "Forget and unregister",
        kind: "danger",
        refused: whyRefused(context, { changesKafka: true }),
        act: choice("unregister"),
      },
    ],
  );
}

/** @param {Context} context */
function askToRelease(context) {
  const act = async () => {
    const { remaining } = await post(`${context.base}/leases/release`);
    const left = remaining.filter((lease) => lease.state === "pending");
    if (left.length > 0) {
      throw new Error(
        `${show.counted(left.length, "change")} cannot be undone yet (${left[0].note ?? left[0].resource}). ` +
          "If a broker is gone for good, abandon its leases on the page “Leases and throttles”.",
      );
    }
  };
  ask(
    "Undo the temporary config changes",
    "Kastellan tries again now to put back the configs, such as throttles, that finished runs had changed. " +
      "Runs that are still going on keep theirs.",
    [{ text: "Undo now", kind: "primary", refused: whyRefused(context, { role: "admin" }), act }],
  );
}

// Tables of what runs did: actions, moves, leases and the log.

import { h } from "../dom.js";
import * as show from "../format.js";
import { table } from "../table.js";
import { ago, badge, card, empty, link, unlessError } from "../widgets.js";

/** @import { ApiError } from "../api.js" */

/** @type {Record<Action["kind"], string>} */
const KINDS = {
  elect: "leader election",
  reassign: "move",
  cancel: "cancelled move",
  "log-dir": "disk move",
  cordon: "cordon",
  throttle: "throttle change",
  config: "config change",
  retention: "data deletion",
  quota: "quota change",
  "quota-override": "quota override",
  unregister: "broker removal",
  probe: "latency probe",
  hook: "hook call",
  leaders: "leader handover",
  voter: "voter change",
  finalize: "version upgrade",
  approval: "further approval",
};

/** @param {string} kind Of an action. */
export function kindName(kind) {
  return Object.entries(KINDS).find(([own]) => own === kind)?.[1] ?? kind;
}

/** @param {Child} before @param {Child} after */
export function change(before, after) {
  return h("span.change", {}, h("span.muted", {}, before), " → ", after);
}

/** @param {string} key @param {unknown} value */
export function settingValue(key, value) {
  if (value == null) return "unset";
  if (Array.isArray(value)) return `[${value.join(",")}]`;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  if (/(throttled\.rate|byte_rate|bytes\.per\.second)$/.test(key)) return show.rate(Number(text));
  return text.length > 60 ? h("span", { title: text }, `${text.slice(0, 60)}…`) : text;
}

/** The key that an action sets, if any, and on which broker. @param {Action} action */
export function settingOf({ target }) {
  const { key, resource } = show.asObject(target.setting);
  return { key: show.asText(key), broker: show.asNumber(show.asObject(resource).broker) };
}

/** @param {Action[]} actions @param {boolean} areForeseen They have no time and no outcome yet. */
export function actionTable(actions, areForeseen) {
  /** @param {Action} action @param {unknown} value */
  const side = (action, value) => {
    if (action.kind === "elect") return value == null ? "no leader" : `broker ${value}`;
    return settingValue(settingOf(action).key, value);
  };
  const effect = (/** @type {Action} */ action) => {
    if (action.kind === "leaders") return `${action.before} ${action.after}`;
    if (action.kind !== "hook") return change(side(action, action.before), side(action, action.after));
    const asked = Object.entries(show.asObject(action.after)).filter(([, value]) => value != null);
    return asked.map(([key, value]) => h("div", {}, `${key}: `, settingValue(key, value)));
  };
  /** @type {import("../table.js").Column<Action>[]} */
  const columns = [
    ["Time", (action) => h("span.whole", {}, show.moment(action.at))],
    ["Change", (action) => badge(kindName(action.kind), action.kind === "retention" ? "bad" : "plain")],
    ["Subject", (action) => action.subject],
    ["Before and after", effect],
    ["Why", (action) => h("span.muted", {}, action.error ?? action.reason)],
    ["Outcome", (action) => badge(action.outcome)],
  ];
  return table(actions, areForeseen ? columns.slice(1, -1) : columns, "None.");
}

/** @param {Move[]} moves */
export function moveTable(moves) {
  return table(moves, [
    ["Partition", (move) => link("topics", move.topic, `${move.topic}-${move.partition}`)],
    ["State", (move) => badge(move.state)],
    [
      "Replicas",
      ({ original, target, between_dirs: dirs }) =>
        dirs
          ? change(`${dirs.broker}:${dirs.from}`, `${dirs.broker}:${dirs.to}`)
          : change(`[${original}]`, `[${target}]`),
    ],
    [">Size", (move) => show.bytes(move.size_bytes)],
    [">Took", (move) => show.elapsed(move.started_at, move.finished_at)],
  ]);
}

/**
 * Nothing, if none of the leases is wanted. Leases that could not be read are not taken for none.
 * @param {string} title @param {{items: Lease[]} | ApiError} answer @param {(lease: Lease) => boolean} isWanted
 */
export function leaseCard(title, answer, isWanted) {
  const body = unlessError(answer, ({ items }) => items.some(isWanted) && leaseTable(items.filter(isWanted)));
  return body && card(title, body);
}

/** @param {Lease[]} leases */
export function leaseTable(leases) {
  const MAX_ROWS = 50;
  const list = table(
    leases.toSorted((a, b) => Number(a.state === "held") - Number(b.state === "held")).slice(0, MAX_ROWS),
    [
      ["On", (lease) => lease.resource],
      ["Key", (lease) => h("code", {}, lease.key)],
      ["Value", (lease) => settingValue(lease.key, lease.value)],
      ["Goes back to", (lease) => settingValue(lease.key, lease.original)],
      [
        "Ends",
        (lease) =>
          lease.expires_at
            ? ago(lease.expires_at)
            : lease.run && link("runs", lease.run, `with run ${lease.run}`),
      ],
      ["State", (lease) => [badge(lease.state), " ", h("span.muted", {}, lease.note)]],
    ],
  );
  return [
    h("div.short", {}, list),
    leases.length > MAX_ROWS &&
      h(
        "p.muted",
        {},
        `And ${leases.length - MAX_ROWS} more, which `,
        h("code", {}, "kastellan leases list"),
        " shows.",
      ),
  ];
}

/** Only the host's own lines are marked as the host's, so a policy cannot pass for it. @param {LogLine[]} lines */
export function logLines(lines) {
  const line = (/** @type {LogLine} */ { at, level, from_policy, message }) =>
    h(
      `li.${{ debug: "", info: "", warn: "warn", error: "bad" }[level]}`,
      {},
      h("span.muted", {}, show.moment(at)),
      h("span.muted", {}, from_policy ? "policy" : "host"),
      h("span", {}, message),
    );
  return lines.length
    ? h("div.log", { tabindex: 0 }, h("ol", {}, lines.map(line)))
    : empty("Nothing is logged yet.");
}

// Whether some brokers or controllers can be stopped now: the audit's drill, as a dry run.

import { ApiError, get, orError, post } from "../api.js";
import { attempt } from "../dialog.js";
import { h } from "../dom.js";
import { explainedBanner, factList } from "../explain.js";
import * as show from "../format.js";
import { whyRefused } from "../refusals.js";
import * as route from "../route.js";
import { ago, badge, banner, button, card, heading, link, prose, unlessError } from "../widgets.js";
import { listed } from "./operations.js";

/** Replicas fall out of sync at any time, so an older "safe" is not shown as one. */
const GOOD_FOR_MS = 60_000;
const MAX_NAMED = 20;

/** @param {Context} context @returns {Promise<Page>} */
export async function safeToStopPage(context) {
  const { cluster, base } = context;
  const id = route.param("run");
  const [brokers, quorum, run] = await Promise.all([
    orError(get(`${base}/brokers`, { limit: 10000 })),
    orError(get(`${base}/quorum`)),
    id ? get(`/runs/${encodeURIComponent(id)}`, { actions: 0 }) : null,
  ]);
  const voters = quorum instanceof ApiError ? [] : quorum.voters.map((voter) => voter.id);
  const unlisted =
    quorum instanceof ApiError &&
    quorum.status !== 409 &&
    banner("warn", prose(`Dedicated controllers cannot be listed: ${quorum.message}`));
  const check = () =>
    attempt("check", async () => {
      const nodes = chosen();
      if (nodes.length === 0) throw new Error("Tick the brokers or controllers that you want to stop.");
      const settings = { drill: { brokers: nodes } };
      const started = await post("/runs", {
        policy: "audit",
        cluster: cluster.name,
        settings,
        dry_run: true,
      });
      if (String(nodes) === String(chosen())) route.set({ run: started.id });
    });
  const refused = whyRefused(context);
  const body = [
    heading("Safe to stop?", null, "Tick the nodes that would be down together. The check changes nothing."),
    card("Nodes", [
      unlessError(brokers, ({ items }) => h("div.ticks", {}, choices(items, voters))),
      h("div.row", {}, unlisted),
      refused
        ? banner("plain", h("strong", {}, "You cannot run the check. "), prose(refused))
        : h("div.row", {}, button("Check now", check, "primary")),
      h("div", { role: "status" }, run && verdict(run)),
    ]),
  ];
  const refreshMs = run && !run.finished_at ? 500 : 5000;
  return { title: "Safe to stop?", body, refreshMs, cluster: run?.cluster ?? cluster.name };
}

function chosen() {
  return listed(route.param("brokers")).map(Number).filter(Number.isInteger);
}

/** @param {Broker[]} brokers @param {number[]} voters */
function choices(brokers, voters) {
  /** @param {number} id @param {string} label @param {Child} [note] */
  const tick = (id, label, note) => {
    const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) => {
      const others = chosen().filter((other) => other !== id);
      route.set({ brokers: (target.checked ? [...others, id] : others).join(), run: null });
    };
    const box = h("input", { type: "checkbox", checked: chosen().includes(id), onchange });
    return h("label.tick", { "data-key": label }, box, label, note);
  };
  /** @param {string} title @param {Child[]} ticks */
  const group = (title, ticks) =>
    ticks.length > 0 && h("div", {}, h("h3", {}, title), h("div.row", {}, ticks));
  const racks = [...new Set(brokers.map(({ rack }) => rack ?? ""))].sort();
  const dedicated = voters.filter((id) => brokers.every((broker) => broker.id !== id));
  return [
    racks.map((name) =>
      group(
        name ? `Rack ${name}` : "Brokers",
        brokers
          .filter(({ rack }) => (rack ?? "") === name)
          .map(({ id, alive }) => tick(id, `Broker ${id}`, !alive && badge("down", "bad"))),
      ),
    ),
    group(
      "Controllers",
      dedicated.map((id) => tick(id, `Controller ${id}`)),
    ),
  ];
}

/** @param {Run} run */
function verdict({ id, finished_at: checkedAt, report, error, reason }) {
  if (!checkedAt) return banner("busy", "Checking…");
  const drill = show.asObject(show.asObject(report).drill);
  if (error || typeof drill.safe !== "boolean") {
    const why = show.sentence(error?.message ?? reason ?? "this run has no answer");
    return explainedBanner("bad", "Not known to be safe.", prose(why), link("runs", id, `See run ${id}`));
  }
  if (drill.safe && Date.now() - Date.parse(checkedAt) > GOOD_FOR_MS) {
    return explainedBanner("warn", "Check again.", ["The last check was ", ago(checkedAt), "."]);
  }
  /** @param {string} label @param {Json | undefined} harmed @returns {false | [string, Child]} */
  const partitions = (label, harmed) => {
    const named = show.asArray(show.asObject(harmed).partitions).slice(0, MAX_NAMED).map(show.asText);
    const more = (show.asNumber(show.asObject(harmed).count) ?? 0) - named.length;
    return named.length > 0 && [label, [named.join(", "), more > 0 && ` and ${show.count(more)} more`]];
  };
  const gaps = show.asArray(drill.not_checked).map(show.asText);
  return banner(
    drill.safe ? "good" : "bad",
    h(
      "div.explained",
      {},
      h("h2", {}, drill.safe ? "Safe to stop" : "Not safe to stop"),
      h("p", {}, show.asText(drill.summary)),
      factList([
        partitions("Would go offline", drill.offline),
        partitions("Would refuse writes", drill.unwritable),
        partitions("Not fully in sync now", drill.out_of_sync),
        gaps.length > 0 && ["Not checked", show.sentence(gaps.join("; "))],
        ["Checked", ago(checkedAt)],
      ]),
    ),
  );
}

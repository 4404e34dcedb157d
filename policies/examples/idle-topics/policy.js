// An example in JavaScript.

import { done, metadata, metrics, policy, run, setting } from "kastellan";

/** The share of the period that must have been sampled before silence counts as idleness. */
const ENOUGH = 0.9;

export default policy({
  name: "idle-topics",
  description: "Finds topics that nothing has been written to for a long time.",
  settings: {
    idle_for: setting.duration({
      default: "5d",
      description: "At most the 7 days for which topics' history is kept",
    }),
    ignore: setting.list(setting.text(), {
      default: [],
      description: "Topics whose names start with one of these",
    }),
  },

  step({ idle_for, ignore }) {
    const history = metrics.history("topic.messages_in_per_sec", run.nowMs() - idle_for);
    const [idle, unknown] = /** @type {string[][]} */ ([[], []]);
    for (const { name, internal, partitions } of metadata.topics()) {
      if (internal || ignore.some((prefix) => name.startsWith(prefix))) continue;
      const { values = [], stepMs = 0 } = history.get(name) ?? {};
      const samples = values.filter((rate) => !Number.isNaN(rate));
      if (samples.some((rate) => rate > 0)) continue;
      if (samples.length * stepMs < idle_for * ENOUGH) {
        unknown.push(name);
        run.notChecked({ subject: name });
        continue;
      }
      const megabytes =
        partitions.reduce((sum, it) => sum + (it.sizeBytes ?? 0) * it.replicas.length, 0) / 1e6;
      run.finding(
        "idle-topic",
        name,
        `nothing is written to ${name}, which takes ${megabytes.toFixed(0)} MB of disk`,
        {
          severity: "info",
          remedy: "Ask its owner whether it can be deleted.",
        },
      );
      idle.push(name);
    }
    return done({ idle, unknown });
  },
});

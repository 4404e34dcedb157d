// Turns a policy's definition into the WIT's exports.

import * as host from "kastellan:policy/run@1.0.0";
import { Failure, HostError, decode, toJson } from "./host.js";
import { table } from "./setting.js";

/** @import { Outcome } from "./outcome.js" */
/** @import { Setting, Values } from "./setting.js" */

/** @typedef {"elect" | "reassign" | "throttle" | "configs" | "retention" | "quotas" | "hooks" | "voters" | "features"} Grant */

/**
 * @template {Record<string, Setting<unknown>>} Settings
 * @typedef {object} Definition
 * @property {string} name
 * @property {string} [version]
 * @property {string} [description]
 * @property {Grant[]} [grants] The kinds of action that the policy needs.
 * @property {string[]} [files] The settings for which the command line and the config accept a file's path.
 * @property {Settings} [settings]
 * @property {(settings: Values<Settings>) => void} [validate] Throws a Failure for what the schema cannot catch.
 * @property {(settings: Values<Settings>, state: any) => Outcome} step `state` is undefined on the first step.
 */

const OUTCOMES = ["done", "again", "continue-as"];
const MAX_FRAMES = 30;
const NO_NETWORK =
  "fetch: a policy has no network. To reach a service, declare it as [hooks.NAME] in the config, " +
  "grant that hook to the job, and call it through the SDK's hooks module";

// An async step turns the refusal into a rejected promise, which nothing reads.
let triedToFetch = false;

Object.assign(globalThis, {
  fetch() {
    triedToFetch = true;
    throw new Failure(NO_NETWORK);
  },
});

/**
 * @param {unknown} error
 * @returns {string}
 */
function explain(error) {
  if (error instanceof Failure || error instanceof HostError) return error.message;
  if (!(error instanceof Error)) return String(error);
  const frames = (error.stack ?? "").split("\n").filter(Boolean).slice(0, MAX_FRAMES);
  return [String(error), ...frames.map((frame) => `  at ${frame}`)].join("\n");
}

/**
 * @template {Record<string, Setting<unknown>>} Settings
 * @param {Definition<Settings>} definition
 * @returns {typeof import("kastellan:policy/lifecycle@1.0.0")}
 */
export function policy(definition) {
  const { name, version = "1.0.0", description = "", grants = [], files = [] } = definition;
  const settings = table(definition.settings ?? /** @type {Settings} */ ({}));
  const described = toJson({ name, version, description, settings: settings.schema, grants, files });
  return {
    describe: () => described,

    validate(json) {
      try {
        const values = settings.read(JSON.parse(json), "");
        definition.validate?.(values);
      } catch (error) {
        // The bindings turn a thrown string into the export's error, and anything else into a trap.
        throw explain(error);
      }
    },

    step(state) {
      try {
        const outcome = definition.step(settings.read(JSON.parse(host.settings([])), ""), decode(state));
        if (OUTCOMES.includes(outcome?.tag)) return outcome;
        if (triedToFetch) throw new Failure(NO_NETWORK);
        throw new Failure("a step must return done(), again(), migrate() or the like, and cannot be async");
      } catch (error) {
        const code = error instanceof HostError ? error.code : "policy";
        const report =
          error instanceof Failure && error.report !== undefined ? toJson(error.report) : undefined;
        return { tag: "failed", val: { code, message: explain(error), report } };
      }
    },
  };
}

// The run's own context: its clock, window, log, progress and findings. `console.log` also writes to its log.

import * as host from "kastellan:policy/run@1.0.0";
import { call, known, toJson } from "./host.js";

/** @typedef {"id" | "job" | "cluster" | "trigger" | "event" | "dry-run" | "moves-started"} Fact */

/** @type {(key: Fact) => string | undefined} */
export const info = (key) => host.info(key);

/** @type {() => boolean} */
export const isDryRun = () => host.info("dry-run") === "true";

/**
 * Milliseconds since 1970; virtual in a dry run.
 * @type {() => number}
 */
export const nowMs = () => Number(host.nowMs());

/**
 * How far the job's time zone is ahead of UTC now.
 * @type {() => number}
 */
export const utcOffsetSecs = () => host.utcOffsetSecs();

/**
 * Why new changes are refused, if they are.
 * @type {() => { reason: string, message: string } | undefined}
 */
export const blocked = () => host.blocked();

/** @type {() => number | undefined} */
export const windowClosesMs = () => known(host.windowClosesMs());

/**
 * Asks for the next step before its delay is over if `event` happens.
 * @type {(event: "out-of-sync" | "brokers") => void}
 */
export const wakeOn = (event) => host.wakeOn(event);

/** @type {(message: unknown, level?: "debug" | "info" | "warn" | "error") => void} */
export const log = (message, level = "info") => host.log(level, String(message));

/**
 * Operators are shown `stage`, `message`, `done`, `total`, `bytes_done`, `bytes_total` and `seconds_left`.
 * @type {(progress: object) => void}
 */
export const progress = (progress) => host.progress(toJson(progress));

/**
 * Reports a problem, which stays open until later successful runs check it and omit it.
 * @param {string} code
 * @param {unknown} subject
 * @param {string} message
 * @param {{ severity?: "info" | "warning" | "critical", remedy?: string }} [more]
 */
export function finding(code, subject, message, { severity = "warning", remedy = "" } = {}) {
  host.finding(code, String(subject), severity, message, remedy);
}

/**
 * Keeps these findings open, though the run does not report them. An absent part stands for any. A step that goes
 * on after a failed read keeps all of the job's findings open, unless it calls this, even with none.
 * @param {...{ code?: string, subject?: unknown }} findings
 */
export function notChecked(...findings) {
  host.notChecked(findings.map(({ code, subject }) => ({ code, subject: subject?.toString() })));
}

/**
 * Returns once an operator has approved this. Until then the step ends here, and is repeated afterwards.
 * @type {(question: string) => void}
 */
export const awaitApproval = (question) => call(() => host.awaitApproval(question));

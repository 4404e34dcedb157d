// Calls the commands and HTTP endpoints that the job is granted.

import * as host from "kastellan:policy/hooks@1.0.0";
import { call, id, toJson } from "./host.js";

/** @typedef {{ broker?: number, path?: string, body?: unknown }} Request A body that is not text is sent as JSON. */

/** @type {(request: Request) => host.Request} */
const lower = ({ broker, path = "", body }) => ({
  broker: broker === undefined ? undefined : id(broker),
  path,
  body: body === undefined || typeof body === "string" ? body : toJson(body),
});

/**
 * `read-only`, `restart` or `change`. Fails unless the hook is granted.
 * @type {(hook: string) => string}
 */
export const kind = (hook) => call(() => host.kind(hook));

/**
 * Calls a read-only hook, and waits for it.
 * @type {(hook: string, request?: Request) => host.Reply}
 */
export const read = (hook, request = {}) => call(() => host.read(hook, lower(request)));

/**
 * Starts a hook that changes something, once for each `callId` in a run, and answers how that call stands.
 * @type {(hook: string, callId: string, request?: Request) => host.Call}
 */
export const start = (hook, callId, request = {}) => call(() => host.start(hook, callId, lower(request)));

/**
 * The host brings the next step forward whenever a call changes.
 * @type {(callId: string) => host.Call | undefined}
 */
export const status = (callId) => call(() => host.status(callId));

// The KRaft quorum: its voters, with the `voters` grant, and its `metadata.version`, with the `features` grant.

import * as host from "kastellan:policy/quorum@1.0.0";
import { call, id, names } from "./host.js";

/** @type {() => host.Membership} */
export const describe = () => call(host.describe);

/**
 * Each endpoint is written as `CONTROLLER://host:9093`. It is `busy` until that is safe.
 * @type {(node: number, endpoints: Iterable<string>) => void}
 */
export const addVoter = (node, endpoints) => call(() => host.addVoter(id(node), names(endpoints)));

/** @type {(node: number) => void} */
export const removeVoter = (node) => call(() => host.removeVoter(id(node)));

/** @type {() => host.Levels} */
export const metadataVersion = () => call(host.metadataVersion);

/**
 * Raises `metadata.version`, for good. It always waits for an approval of its own.
 * @type {(level: number) => void}
 */
export const finalize = (level) => call(() => host.finalize(level));

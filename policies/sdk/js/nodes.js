// Brokers and controllers, for a policy that restarts them.

import * as host from "kastellan:policy/nodes@1.0.0";
import { HostError, call, id, lowerBrokers } from "./host.js";

/**
 * By id. Asks each live broker.
 * @type {() => host.Node[]}
 */
export const all = () => call(host.all);

/**
 * For each group: why its nodes may not stop together now. The code is `busy` if waiting can help.
 * @type {(groups: number[][]) => (HostError | undefined)[]}
 */
export const checkStop = (groups) =>
  call(() => host.checkStop(groups.map(lowerBrokers))).map((refusal) => refusal && new HostError(refusal));

/**
 * Has other in-sync replicas lead what the broker leads, and answers how many did.
 * @type {(broker: number) => number}
 */
export const moveLeadersAway = (broker) => call(() => host.moveLeadersAway(id(broker)));

/**
 * Elects the broker wherever it is the preferred replica and in sync, unless it is demoted.
 * @type {(broker: number) => number}
 */
export const giveLeadersBack = (broker) => call(() => host.giveLeadersBack(id(broker)));

// Elects leaders, with the `elect` grant.

import * as host from "kastellan:policy/elect@1.0.0";
import { lowerId, refusals } from "./host.js";

/** @import { PartitionId, Refusal } from "./host.js" */

/**
 * Makes each partition's first replica its leader. One that leads already is a success.
 * @type {(partitions: Iterable<PartitionId>) => Refusal[]}
 */
export const preferred = (partitions) => refusals(() => host.preferred(Array.from(partitions, lowerId)));

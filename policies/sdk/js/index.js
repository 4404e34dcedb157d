// Write a Kastellan policy in JavaScript: make `policy({...})` the default export of policy.js.

export * as configs from "./configs.js";
export * as elect from "./elect.js";
export * as hooks from "./hooks.js";
export * as metadata from "./metadata.js";
export * as metrics from "./metrics.js";
export * as nodes from "./nodes.js";
export * as quorum from "./quorum.js";
export * as quotas from "./quotas.js";
export * as reassign from "./reassign.js";
export * as retention from "./retention.js";
export * as run from "./run.js";
export * as setting from "./setting.js";
export * as storage from "./storage.js";
export * as throttle from "./throttle.js";
export { Failure, HostError } from "./host.js";
export { Partition } from "./metadata.js";
export { again, continueAs, done, migrate, rebalance } from "./outcome.js";
export { policy } from "./policy.js";

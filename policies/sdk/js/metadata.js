// Reads brokers, topics, replicas and disks.

import * as host from "kastellan:policy/metadata@1.0.0";
import { call, known, lowerId, names } from "./host.js";

/** @import { PartitionId, Target } from "./host.js" */

/** @typedef {{ id: number, rack?: string, alive: boolean, cordoned: boolean, demoted: boolean }} Broker */
/** @typedef {{ name: string, brokers: number[], brokerCapacityBytesPerSec?: number, logicalClusters: string[] }} Region */

/**
 * @typedef {object} Topic
 * @property {string} name
 * @property {string} [id] A topic that was deleted and made again has a new id.
 * @property {boolean} internal
 * @property {boolean} offLimits Protected, or outside the topics that the job's grants are limited to.
 * @property {Partition[]} partitions
 */

/**
 * The columns that are fetched only if a policy asks for them.
 * @typedef {{ layout: host.Layout, sizes?: BigInt64Array, bytesIn?: Float64Array, sustained?: host.Traffic }} Figures
 */

const [INTERNAL, OFF_LIMITS] = [1, 2];
const [IN_SYNC, ADDING, REMOVING, OFFLINE, ELIGIBLE] = [1, 2, 4, 8, 16];

export class Partition {
  #figures;
  #at;
  /**
   * In order of preference. While it moves, its target comes first and the replicas that it leaves follow.
   * @type {number[]}
   */
  replicas = [];
  /** @type {number[]} */
  isr = [];
  /** @type {number[]} */
  adding = [];
  /** @type {number[]} */
  removing = [];
  /**
   * On a dead broker or in a failed log directory.
   * @type {number[]}
   */
  offline = [];
  /**
   * Outside the ISR, but still eligible as leader (ELR).
   * @type {number[]}
   */
  eligible = [];

  /**
   * @param {string} topic
   * @param {number} partition
   * @param {number} leader
   * @param {Figures} figures
   * @param {number} at
   */
  constructor(topic, partition, leader, figures, at) {
    this.topic = topic;
    this.partition = partition;
    this.leader = leader < 0 ? undefined : leader;
    this.#figures = figures;
    this.#at = at;
  }

  get moving() {
    return this.adding.length + this.removing.length > 0;
  }

  /** Its largest replica, if that is known. The first use asks the brokers. */
  get sizeBytes() {
    const size = (this.#figures.sizes ??= call(() => this.#figures.layout.sizes()))[this.#at];
    return size < 0 ? undefined : Number(size);
  }

  get bytesInPerSec() {
    const rate = (this.#figures.bytesIn ??= this.#figures.layout.bytesInPerSec())[this.#at];
    return Number.isNaN(rate) ? undefined : rate;
  }

  /** What is produced to it and consumed from it, as a mean over the last day's samples. */
  get sustainedBytesPerSec() {
    const traffic = (this.#figures.sustained ??= call(() => this.#figures.layout.sustainedTraffic(0n)));
    const rate = (/** @type {Float64Array} */ all) =>
      Number.isNaN(all[this.#at]) ? undefined : all[this.#at];
    return { produced: rate(traffic.produced), consumed: rate(traffic.consumed) };
  }

  /**
   * An entry of a plan.
   * @param {Iterable<number>} replicas
   * @returns {Target}
   */
  to(replicas) {
    return { topic: this.topic, partition: this.partition, replicas: [...replicas] };
  }

  toString() {
    return `${this.topic}-${this.partition}`;
  }
}

/**
 * @param {() => host.Layout} ask
 * @returns {Topic[]}
 */
function read(ask) {
  const layout = call(ask);
  const figures = { layout };
  const [ids, topicFlags, counts] = [layout.topicIds(), layout.topicFlags(), layout.partitionCounts()];
  const [numbers, leaders, widths] = [layout.partitions(), layout.leaders(), layout.replicaCounts()];
  const [replicas, flags] = [layout.replicas(), layout.replicaFlags()];
  let [at, replica] = [0, 0];
  return layout.topics().map((name, topic) => {
    const partitions = [];
    for (const end = at + counts[topic]; at < end; at++) {
      const partition = new Partition(name, numbers[at], leaders[at], figures, at);
      for (const last = replica + widths[at]; replica < last; replica++) {
        partition.replicas.push(replicas[replica]);
        if (flags[replica] & IN_SYNC) partition.isr.push(replicas[replica]);
        if (flags[replica] & ADDING) partition.adding.push(replicas[replica]);
        if (flags[replica] & REMOVING) partition.removing.push(replicas[replica]);
        if (flags[replica] & OFFLINE) partition.offline.push(replicas[replica]);
        if (flags[replica] & ELIGIBLE) partition.eligible.push(replicas[replica]);
      }
      partitions.push(partition);
    }
    const [internal, offLimits] = [
      (topicFlags[topic] & INTERNAL) !== 0,
      (topicFlags[topic] & OFF_LIMITS) !== 0,
    ];
    return { name, id: ids[topic] || undefined, internal, offLimits, partitions };
  });
}

/** @type {(ask: () => host.Layout) => Partition[]} */
const readPartitions = (ask) => read(ask).flatMap((topic) => topic.partitions);

/**
 * Live brokers and known dead ones, by id.
 * @returns {Broker[]}
 */
export const brokers = () =>
  call(host.brokers).map((broker) => {
    const marks = broker.marks();
    const [cordoned, demoted] = [marks.includes("cordoned"), marks.includes("demoted")];
    return { id: broker.id(), rack: broker.rack(), alive: broker.alive(), cordoned, demoted };
  });

/** @returns {Region[]} */
export const regions = () =>
  host.regions().map((region) => ({
    name: region.name(),
    brokers: [...region.brokers()],
    brokerCapacityBytesPerSec: known(region.brokerCapacityBytesPerSec()),
    logicalClusters: region.logicalClusters(),
  }));

/**
 * What the config declares, by broker. One for which it declares nothing is left out.
 * @type {() => { broker: number, produce?: number, network?: number }[]}
 */
export const capacities = () =>
  host
    .capacities()
    .map((it) => ({ broker: it.broker, produce: known(it.produce), network: known(it.network) }));

/**
 * The log directories that are to stay empty.
 * @type {() => { broker: number, path: string }[]}
 */
export const removedLogDirs = () =>
  call(host.brokers).flatMap((broker) =>
    broker
      .marks()
      .filter((mark) => mark.startsWith("removed-dir:"))
      .map((mark) => ({ broker: broker.id(), path: mark.slice(mark.indexOf(":") + 1) })),
  );

/**
 * Every topic, or those of these names that exist.
 * @type {(only?: Iterable<string>) => Topic[]}
 */
export const topics = (only) => read(only === undefined ? host.all : () => host.ofTopics(names(only)));

/**
 * Every partition, or those of these that exist.
 * @type {(only?: Iterable<PartitionId>) => Partition[]}
 */
export const partitions = (only) =>
  readPartitions(only === undefined ? host.all : () => host.ofPartitions(Array.from(only, lowerId)));

/**
 * Those with a replica that is neither in sync nor being added.
 * @type {() => Partition[]}
 */
export const outOfSync = () => readPartitions(host.outOfSync);

/**
 * Those that any run or tool is moving.
 * @type {() => Partition[]}
 */
export const moving = () => readPartitions(host.moving);

/**
 * @template {{ totalBytes?: bigint, usedBytes?: bigint }} T
 * @param {T} disk
 */
const withSpace = ({ totalBytes, usedBytes, ...rest }) => ({
  ...rest,
  totalBytes: known(totalBytes),
  usedBytes: known(usedBytes),
});

/**
 * Live brokers only.
 * @type {() => { broker: number, totalBytes?: number, usedBytes?: number }[]}
 */
export const disks = () => call(host.disks).map(withSpace);

/**
 * @typedef {object} LogDir
 * @property {number} broker
 * @property {string} path
 * @property {number} [volume] Equal for the directories that share a file system.
 * @property {number} [totalBytes] Of the volume.
 * @property {number} [usedBytes]
 * @property {boolean} offline It has failed, and its replicas are lost.
 * @property {boolean} cordoned Kafka puts no new replica there.
 */

/**
 * By broker. One that is down or does not answer is left out.
 * @type {() => LogDir[]}
 */
export const logDirs = () => call(host.logDirs).map(withSpace);

/** @typedef {{ partition: PartitionId, broker: number, dir: string, sizeBytes: number, future: boolean }} ReplicaLog */

/** @type {(log: host.ReplicaLog) => ReplicaLog} */
const liftLog = (log) => ({ ...log, sizeBytes: Number(log.sizeBytes) });

/**
 * Each copy of these partitions on a broker's disk.
 * @type {(of: Iterable<PartitionId>) => ReplicaLog[]}
 */
export const logs = (of) => call(() => host.logs(Array.from(of, lowerId))).map(liftLog);

/**
 * The logs of the topics that ACLs hide, and the brokers that could not be asked. Reads every log.
 * @returns {{ logs: ReplicaLog[], unread: number[] }}
 */
export function hiddenLogs() {
  const hidden = call(host.hiddenLogs);
  return { logs: hidden.logs.map(liftLog), unread: [...hidden.unread] };
}

/** @type {() => number | undefined} */
export const controller = () => call(host.controller);

/**
 * The KRaft quorum, by id. `unsupported` in ZooKeeper mode.
 * @type {() => { id: number, caughtUp?: boolean }[]}
 */
export const voters = () => call(host.voters);

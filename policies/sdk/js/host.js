// The errors and names that several interfaces share.

/** @typedef {{ topic: string, partition: number }} PartitionId */
/** @typedef {PartitionId & { replicas: number[] }} Target An entry of Kafka's reassignment file. */
/** @typedef {{ partition: PartitionId, error: HostError }} Refusal A partition that a call left as it was. */

/** A call that the host refused. If a step lets `blocked` or `busy` through, it is repeated later. */
export class HostError extends Error {
  /** @param {{ code: string, message: string }} refusal */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }

  toJSON() {
    return { code: this.code, message: this.message };
  }
}

/** Throw it to fail the run with a plain message, and no stack. */
export class Failure extends Error {
  /**
   * @param {string} message
   * @param {unknown} [report]
   */
  constructor(message, report) {
    super(message);
    this.report = report;
  }
}

/**
 * @template T
 * @param {() => T} ask
 * @returns {T}
 */
export function call(ask) {
  try {
    return ask();
  } catch (error) {
    const { payload } = /** @type {{ payload?: { code: string, message: string } }} */ (error);
    throw payload ? new HostError(payload) : error;
  }
}

/**
 * The bindings would wrap a wrong value into some other broker or partition.
 * @param {number} value
 * @returns {number}
 */
export function id(value) {
  if (value !== (value | 0))
    throw new TypeError(`${JSON.stringify(value)} is not a broker's or partition's number`);
  return value;
}

/**
 * @param {Iterable<number>} brokers
 * @returns {Int32Array}
 */
export const lowerBrokers = (brokers) => Int32Array.from(brokers, id);

/**
 * @param {PartitionId} partition
 * @returns {PartitionId}
 */
export const lowerId = ({ topic, partition }) => ({ topic, partition: id(partition) });

/**
 * @param {() => { partition: PartitionId, error: { code: string, message: string } }[]} ask
 * @returns {Refusal[]}
 */
export const refusals = (ask) =>
  call(ask).map(({ partition, error }) => ({ partition, error: new HostError(error) }));

/**
 * A lone string is one name, not a list of letters.
 * @param {Iterable<string>} items
 * @returns {string[]}
 */
export const names = (items) => (typeof items === "string" ? [items] : [...items]);

/**
 * @param {number} value
 * @returns {bigint}
 */
export function u64(value) {
  if (!(value >= 0)) throw new RangeError(`expected a number that is 0 or more, found ${value}`);
  return BigInt(Math.round(Math.min(value, Number.MAX_SAFE_INTEGER)));
}

/**
 * @param {bigint | undefined} value
 * @returns {number | undefined}
 */
export const known = (value) => (value === undefined ? undefined : Number(value));

/**
 * Refuses what JSON.stringify would silently turn into `{}`.
 * @param {unknown} value
 * @returns {string}
 */
export function toJson(value) {
  return JSON.stringify(value ?? null, (_, member) => {
    if (member instanceof Map || member instanceof Set) {
      throw new TypeError("a Map or Set cannot be written as JSON; use an object or an array");
    }
    return member;
  });
}

/**
 * @param {unknown} value
 * @returns {Uint8Array}
 */
export const encode = (value) => new TextEncoder().encode(toJson(value));

/**
 * @param {Uint8Array | undefined} bytes
 * @returns {any}
 */
export const decode = (bytes) =>
  bytes === undefined ? undefined : JSON.parse(new TextDecoder().decode(bytes));

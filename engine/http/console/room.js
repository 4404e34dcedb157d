// The room that a region has now. Its peak and growth come from the last assessment, which may be hours old. Its
// capacity comes from the last sample, since a broker may have died or joined in the meantime.

export const DAY_MS = 86_400_000;

/** @typedef {{report: CapacityReport, at: number}} Assessment */
/** @typedef {ReturnType<typeof roomNow>} RoomNow */

/**
 * A broker that is in several of the regions counts once, with its least capacity.
 * @param {Region[]} regions @param {Maybe<Room>} assessed @param {Maybe<Assessment>} assessment
 */
export function roomNow(regions, assessed, assessment) {
  // The server does not know of a capacity that a run was given, or took from Logi-KafkaManager's file.
  const ofRun = assessment?.report.broker_capacity_bytes_per_sec;
  const all = regions.flatMap((region) => region.capacities);
  const brokers = [...new Set(all.map(({ broker }) => broker))].map((id) => {
    const same = all.filter(({ broker }) => broker === id);
    const declared = same.filter((each) => !each.is_default).map((each) => each.bytes_per_sec);
    return {
      rack: same[0].rack,
      rate: declared.length ? Math.min(...declared) : (ofRun ?? same[0].bytes_per_sec),
    };
  });
  const sum = (/** @type {{rate: number}[]} */ some) => some.reduce((total, { rate }) => total + rate, 0);
  const racks = brokers.map(({ rack }) => sum(brokers.filter((other) => other.rack === rack)));
  const hasRacks = brokers.length > 0 && brokers.every(({ rack }) => rack != null);

  const capacity = sum(brokers);
  const load =
    assessed?.peak_bytes_per_sec == null
      ? null
      : assessed.peak_bytes_per_sec + assessed.reserved_bytes_per_sec;
  const without = (/** @type {number} */ lost) => (load == null ? null : capacity - lost - load);
  const headroom = without(0);
  const growth = assessed?.growth_bytes_per_sec_per_day;
  const daysSince = assessment ? Math.max(Date.now() - assessment.at, 0) / DAY_MS : 0;
  const fromNow = (/** @type {Maybe<number>} */ days) =>
    days == null ? null : Math.max(days - daysSince, 0);
  return {
    capacity,
    isGuess: ofRun == null && regions.some((region) => region.capacity_is_default),
    hasChanged: assessed != null && assessed.capacity_bytes_per_sec !== capacity,
    load,
    usedPercent: load != null && capacity > 0 ? (100 * load) / capacity : null,
    headroom,
    withoutBroker: without(Math.max(0, ...brokers.map(({ rate }) => rate))),
    withoutRack: hasRacks ? without(Math.max(...racks)) : null,
    daysUntilTrafficFull:
      headroom == null
        ? null
        : headroom <= 0
          ? 0
          : growth != null && growth > 0
            ? fromNow(headroom / growth)
            : null,
    daysUntilDiskFull: fromNow(assessed?.days_until_disk_full),
  };
}

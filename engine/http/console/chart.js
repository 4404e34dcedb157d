// A chart of figures over time, in SVG. A gap in the samples stays a gap.

import { get } from "./api.js";
import { h } from "./dom.js";
import * as show from "./format.js";
import * as route from "./route.js";
import { empty, picker } from "./widgets.js";

/** @typedef {[time: number, value: number | null]} Point */
/**
 * A line without `series` is known all along its way: it keeps each value until the next if it has `steps`, and is
 * straight between its points if not.
 * @typedef {{label: string, points: Point[], color: number, style?: "area" | "dashed", steps?: boolean, series?: Series}} Line
 */

/** The plot's own coordinates, which are stretched to fit. */
const SIZE = 1000;
const SPANS = [
  ["900", "15 minutes"],
  ["3600", "Hour"],
  ["21600", "6 hours"],
  ["86400", "Day"],
  ["604800", "Week"],
  ["2592000", "30 days"],
];

/** The span of time that the page's charts show, and the control for it. @param {string} byDefault In seconds. */
export function span(byDefault) {
  const secs = SPANS.find(([value]) => value === route.param("span"))?.[0] ?? byDefault;
  return { secs: Number(secs), control: picker("Span of time", "span", SPANS, secs) };
}

/** @param {Maybe<Series>} series @returns {Point[]} */
export function pointsOf(series) {
  if (!series) return [];
  const [start, until] = [series.start, series.until].map(Date.parse);
  return series.values.map((value, at) => [Math.min(start + (at + 0.5) * series.step_ms, until), value]);
}

/**
 * Fetches one series as a line.
 * @param {ClusterPath} base @param {import("./routes.js").Query<`${ClusterPath}/series`>} query @param {Omit<Line, "points">} look
 * @returns {Promise<Line>}
 */
export async function sampled(base, query, look) {
  const series = (await get(`${base}/series`, query)).items.at(0);
  return {
    ...look,
    label: series?.measured === false ? `${look.label} (estimated)` : look.label,
    points: pointsOf(series),
    series,
  };
}

/** @param {string} title @param {Line[]} all @param {(value: Maybe<number>) => string} [format] */
export function chart(title, all, format = show.rate) {
  const lines = all.filter((line) => line.points.some(([, value]) => value != null));
  if (lines.length === 0) return empty("There are no samples in this span of time.");
  const points = lines.flatMap((line) => line.points);
  // A line that has stopped must not reach the right edge, which is read as the present.
  const stopped = lines.flatMap(({ series }) =>
    series && !series.current ? [Date.parse(series.until)] : [],
  );
  const until = Math.max(...stopped, ...points.map(([time]) => time));
  const from = Math.min(until - 10_000, ...points.map(([time]) => time));
  const ticks = ticksUpTo(Math.max(...points.map(([, value]) => value ?? 0)));
  const top = ticks[ticks.length - 1];
  const x = (/** @type {number} */ time) => ((time - from) / (until - from)) * SIZE;
  const y = (/** @type {number} */ value) => SIZE - (Math.max(value, 0) / top) * SIZE;
  const when = (/** @type {number} */ time) =>
    show.clock(time, { day: until - from > 20 * 3600e3, seconds: until - from < 600e3 });

  /** Shows the values at a time, or the last ones. @param {Element} plot @param {number | null} share */
  const read = (plot, share) => {
    const time = share == null ? null : from + share * (until - from);
    const outputs = plot.closest("figure")?.querySelectorAll("figcaption b") ?? [];
    const texts = [...lines.map((line) => format(valueAt(line, time))), time == null ? "" : when(time)];
    outputs.forEach((output, at) => (output.textContent = texts[at]));
    plot.querySelector(".cursor")?.setAttribute("d", time == null ? "" : `M${x(time)},0V${SIZE}`);
  };
  const plot = h(
    "svg",
    {
      viewBox: `0 0 ${SIZE} ${SIZE}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": title,
      onpointermove: (/** @type {PointerEvent & {currentTarget: Element}} */ { currentTarget, clientX }) => {
        const box = currentTarget.getBoundingClientRect();
        read(currentTarget, Math.min(Math.max((clientX - box.left) / box.width, 0), 1));
      },
      onpointerleave: (/** @type {{currentTarget: Element}} */ event) => read(event.currentTarget, null),
    },
    h("path.grid", { d: ticks.map((tick) => `M0,${y(tick)}H${SIZE}`).join("") }),
    lines.map((line) => draw(line, x, y)),
    h("path.cursor"),
  );
  const legend = lines.map((line) =>
    h(
      "span",
      {},
      h(`i.c${line.color}.${line.style ?? ""}`),
      line.label,
      " ",
      h("b", {}, format(valueAt(line, null))),
      line.series?.current === false &&
        h("span.muted", {}, ` no sample since ${show.moment(endOf(line.series))}`),
    ),
  );
  return h(
    "figure.chart",
    {},
    h(
      "div.y",
      { "aria-hidden": "true" },
      ticks.toReversed().map((tick) => h("span", {}, format(tick))),
    ),
    plot,
    h(
      "div.x",
      { "aria-hidden": "true" },
      [0, 0.25, 0.5, 0.75, 1].map((share) => h("span", {}, when(from + share * (until - from)))),
    ),
    h("figcaption", {}, legend, h("b.muted")),
  );
}

/** Round values from 0 to just over `most`. @param {number} most */
function ticksUpTo(most) {
  const rough = Math.max(most, 3) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  return Array.from({ length: Math.floor(Math.max(most, 3) / step) + 2 }, (_, at) => at * step);
}

/** When its last point ends. @param {Series} series */
function endOf({ start, step_ms: step, values, until }) {
  return Math.min(Date.parse(start) + values.length * step, Date.parse(until));
}

/** @param {Line} line @param {number | null} time Null for the present. */
function valueAt({ points, steps, series }, time) {
  if (time == null)
    return series?.current === false ? null : points.findLast(([, value]) => value != null)?.[1];
  if (series) return series.values[Math.floor((time - Date.parse(series.start)) / series.step_ms)];
  const before = points.findLast(([at]) => at <= time);
  const after = points.find(([at]) => at >= time);
  if (!before || !after) return null;
  if (steps || before[0] === after[0]) return before[1];
  if (before[1] == null || after[1] == null) return null;
  return before[1] + ((after[1] - before[1]) * (time - before[0])) / (after[0] - before[0]);
}

/** @param {Line} line @param {(time: number) => number} x @param {(value: number) => number} y */
function draw({ points, color, style, steps }, x, y) {
  let [stroke, fill, isDown] = ["", "", false];
  for (const [time, value] of points) {
    const across = x(time).toFixed(1);
    if (value == null) {
      if (isDown) [stroke, fill] = [stroke + (steps ? `H${across}` : ""), `${fill}V${SIZE}Z`];
    } else {
      const down = y(value).toFixed(1);
      const move = steps && isDown ? `H${across}V${down}` : `L${across},${down}`;
      stroke += isDown ? move : `M${across},${down}${move}`;
      fill += isDown ? move : `M${across},${SIZE}${move}`;
    }
    isDown = value != null;
  }
  const area = style === "area" && h("path.fill", { d: isDown ? `${fill}V${SIZE}Z` : fill });
  return h(`g.c${color}.${style ?? ""}`, {}, area, h("path.stroke", { d: stroke }));
}

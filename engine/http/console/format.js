// Figures as people read them. What is unknown is a dash, never a zero.

export const UNKNOWN = "–";

/** @param {Maybe<number>} value */
export function count(value) {
  if (value != null && value > 0 && value < 0.5) return "<1";
  return value == null ? UNKNOWN : Math.round(value).toLocaleString("en");
}

/** `1 move`, `1,200 moves`. @param {Maybe<number>} value @param {string} noun */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** In powers of 1,000, as on the command line. @param {Maybe<number>} value */
export function bytes(value) {
  if (value == null) return UNKNOWN;
  let [size, unit] = [Math.abs(value), "B"];
  for (const larger of ["kB", "MB", "GB", "TB", "PB"]) {
    if (size >= 999.5) [size, unit] = [size / 1000, larger];
  }
  return `${value < 0 ? "−" : ""}${Number(size.toFixed(unit !== "B" && size < 99.95 ? 1 : 0))}\u00a0${unit}`;
}

/** @param {Maybe<number>} value */
export function rate(value) {
  return value == null ? UNKNOWN : `${bytes(value)}/s`;
}

/** An estimate gets a `~`. @param {Maybe<Figure>} value */
export function figure(value, show = rate) {
  return value == null ? UNKNOWN : `${value.measured ? "" : "~"}${show(value.value)}`;
}

/** Only none is 0%, and only all is 100%. @param {Maybe<number>} value */
export function percent(value) {
  if (value == null) return UNKNOWN;
  if (value > 0 && value < 1) return "<1%";
  return value > 99 && value < 100 ? ">99%" : `${count(value)}%`;
}

/** Cuts a long name in the middle, since names often differ only at their end. @param {string} name */
export function shortened(name) {
  const [HEAD, TAIL] = [32, 24];
  const letters = [...name];
  if (letters.length <= HEAD + TAIL + 4) return name;
  return `${letters.slice(0, HEAD).join("")}…${letters.slice(-TAIL).join("")}`;
}

/** The two largest units. @param {Maybe<number>} secs */
export function duration(secs) {
  if (secs == null) return UNKNOWN;
  if (secs < 1) return secs > 0 ? `${count(secs * 1000)}ms` : "0s";
  const amounts = [secs / 86400, (secs / 3600) % 24, (secs / 60) % 60, secs % 60].map(Math.floor);
  const first = amounts.findIndex(Boolean);
  return amounts
    .flatMap((amount, at) => (amount && at <= first + 1 ? [`${amount}${"dhms"[at]}`] : []))
    .join(" ");
}

/** @param {Maybe<string>} from @param {Maybe<string>} until Now, if it has not ended. */
export function elapsed(from, until) {
  return from ? duration(((until ? Date.parse(until) : Date.now()) - Date.parse(from)) / 1000) : UNKNOWN;
}

/** `5m 2s ago`, `in 3h`. @param {string} time */
export function ago(time) {
  const secs = Math.round((Date.now() - Date.parse(time)) / 1000);
  if (Math.abs(secs) < 2) return "just now";
  return secs > 0 ? `${duration(secs)} ago` : `in ${duration(-secs)}`;
}

/** In the browser's time zone. @param {string | number} time @param {{day?: boolean, seconds?: boolean}} parts */
export function clock(time, { day = false, seconds = true } = {}) {
  const date = new Date(time);
  const hour = date.toLocaleTimeString("en-GB", {
    hour: "2-digit",
    minute: "2-digit",
    second: seconds ? "2-digit" : undefined,
  });
  return day ? `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${hour}` : hour;
}

/** With the day, unless that is today. @param {string | number} time */
export function moment(time) {
  return clock(time, { day: new Date(time).toDateString() !== new Date().toDateString() });
}

/** `awaiting-approval` as `awaiting approval`. @param {string} word */
export function words(word) {
  return word.replaceAll("-", " ");
}

/** The API's messages start in lower case. One that starts with a key or a name is left as it is. @param {string} text */
export function sentence(text) {
  return text.replace(/^[a-z](?=[a-z']*( |$))/, (first) => first.toUpperCase());
}

// What a policy wrote can have any shape. These take from it only what is of the expected type.

/** @param {unknown} value @returns {JsonObject} */
export const asObject = (value) =>
  value && typeof value === "object" && !Array.isArray(value) ? /** @type {JsonObject} */ (value) : {};
/** @param {unknown} value @returns {Json[]} */
export const asArray = (value) => (Array.isArray(value) ? value : []);
/** @param {unknown} value */
export const asNumber = (value) => (typeof value === "number" ? value : null);
/** @param {unknown} value */
export const asText = (value) => (typeof value === "string" ? value : "");

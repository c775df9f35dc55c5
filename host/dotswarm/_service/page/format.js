// Numbers and times in words, and the colours of labels.

const SERIES_COLOURS = 8; // As in style.css.
const UNITS = [["days", 86400], ["h", 3600], ["min", 60]];

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const rounded = (value) => String(Number(value.toPrecision(3)));
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const size = (bytes) => (bytes < 1e6 ? `${rounded(bytes / 1e3)} kB` : `${rounded(bytes / 1e6)} MB`);
export const listed = (words) => new Intl.ListFormat("en-GB").format(words);
export const unbroken = (text) => text.replaceAll(" ", "\u00a0");

export function duration(seconds) {
  const [unit, scale] = UNITS.find(([, scale]) => seconds >= 2 * scale) ?? ["s", 1];
  return `${Number((seconds / scale).toFixed(seconds < 10 ? 1 : 0))} ${unit}`;
}

/** Format seconds since 1970 in the reader's time zone, with the date unless that is today's. */
export function moment(seconds) {
  const date = new Date(1000 * seconds);
  const isToday = date.toDateString() === new Date().toDateString();
  const text = isToday
    ? date.toLocaleTimeString()
    : date.toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  return unbroken(text);
}

const series = new Map();

/** Return a label's colour, which it keeps while the page is open. */
export function colourOf(label) {
  if (label === "anomaly") return "var(--bad)";
  if (label === "unknown") return "var(--quiet)";
  if (!series.has(label)) series.set(label, series.size % SERIES_COLOURS);
  return `var(--series-${series.get(label)})`;
}

// Figures as text. One that nothing defines yet is a dash.

const defined = (format) => (value) => (value == null ? "–" : format(value));
const numbers = (options) => new Intl.NumberFormat("en", options).format;

export const count = defined(numbers({}));
export const compact = defined(numbers({ notation: "compact", maximumSignificantDigits: 3 }));
export const fraction = defined((value) => value.toFixed(3));
export const percent = defined(numbers({ style: "percent", minimumFractionDigits: 1 }));

const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [0.001, "ms"]];
const unitOf = (seconds) => UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);

export const duration = defined((seconds) => {
  const [size, unit] = unitOf(seconds);
  return seconds ? `${compact(seconds / size)} ${unit}` : "0";
});

export function ago(time) {
  const seconds = Date.now() / 1000 - time;
  if (Math.abs(seconds) < 5) return "now";
  if (seconds < 0 || seconds > 90 * 86400) return new Date(time * 1000).toLocaleDateString();
  const [size, unit] = unitOf(seconds);
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const clock = (time) => new Date(time * 1000).toLocaleTimeString([], { hourCycle: "h23" });

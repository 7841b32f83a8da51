// Puts numbers and lengths of time into words. Times are in milliseconds.

export const second = 1000;
export const minute = 60 * second;
export const hour = 60 * minute;
export const day = 24 * hour;

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 });
const small = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 2 });

export const count = (n) => whole.format(n);

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const rate = (n) => (n >= 100 ? whole : n >= 1 ? tenths : small).format(n);

export const limit = (l) => (l ? `${rate(l.rate)} msg/s` : "no limit");

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const words = (name) => name.replaceAll("_", " ");

const units = [[day, "d"], [hour, "h"], [minute, "min"], [second, "s"]];

/** Gives at most two units, and seconds only below a minute, so that the page is not restless. */
export function duration(length) {
  const first = units.findIndex(([size]) => length >= size);
  if (first < 0) return "0\u00a0s";
  const [size, name] = units[first];
  const text = `${Math.floor(length / size)}\u00a0${name}`;
  if (size <= minute) return text;
  const [lesser, lesserName] = units[first + 1];
  const rest = Math.floor((length % size) / lesser);
  return rest ? `${text} ${rest}\u00a0${lesserName}` : text;
}

export const relative = (time, now) => (time > now ? `in ${duration(time - now)}` : `${duration(now - time)} ago`);

export const percent = (part) => `${(100 * part).toFixed(2)}%`;

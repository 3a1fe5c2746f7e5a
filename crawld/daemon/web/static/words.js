// Numbers, times and states, as people read them.

import { el } from "./dom.js";

const TONES = {
  running: "busy",
  finished: "good",
  ok: "good",
  new: "good",
  changed: "busy",
  gone: "bad",
  waiting: "warn",
  paused: "warn",
  stopped: "warn",
  warning: "warn",
  failed: "bad",
  failing: "bad",
  invalid: "bad",
};

export const toneOf = (state) => (Object.hasOwn(TONES, state) ? TONES[state] : "calm");
export const badge = (state) => el(`span.badge.${toneOf(state)}`, state);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const rounded = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

// Never rounded up: 100% means all.
export const percent = (part, whole) => `${Math.floor((part * 100) / whole)}%`;

export function size(bytes) {
  const step = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes) / 10)));
  return `${rounded(bytes / 1024 ** step)} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}

export const rate = (perMinute) => (perMinute >= 10 ? count(Math.round(perMinute)) : `${+perMinute.toPrecision(2)}`);
export const latency = (seconds) => (seconds >= 1 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds * 1000)} ms`);

const withoutSeconds = (seconds) => span(seconds).replace(/m \d+s$/, "m");
export const roughly = (seconds) => withoutSeconds(seconds >= 60 ? seconds + 30 : seconds);

export function span(seconds) {
  const whole = Math.round(seconds);
  const [days, hours, minutes] = [86400, 3600, 60].map((unit) => Math.floor(whole / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  return minutes ? `${minutes}m ${whole % 60}s` : `${whole}s`;
}

/** Against the daemon's clock, since the browser's may be another machine's. */
export function relative(moment, now) {
  const seconds = (Date.parse(moment) - Date.parse(now)) / 1000;
  if (Number.isNaN(seconds)) return null;
  const length = withoutSeconds(Math.abs(seconds));
  const text = seconds > 0.5 ? `in ${length}` : `${length} ago`;
  return el("time", { datetime: moment, title: new Date(moment).toLocaleString() }, text);
}

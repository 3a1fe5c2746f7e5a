// Pages and items over time. A sample is [time, pages so far, items so far].

import { el } from "./dom.js";
import { rounded } from "./words.js";

const [WIDTH, HEIGHT] = [1000, 100];
const SHORTEST_STEP = 2.5; // seconds; the rate of a shorter one is mostly chance
const UNITS = [["second", 1], ["minute", 60], ["hour", 3600]];

function stepsOf(samples) {
  const kept = [];
  for (const sample of samples) {
    if (sample[0] < kept.at(-1)?.[0] - SHORTEST_STEP) kept.length = 0; // the clock was put back
    if (!kept.length || sample[0] - kept.at(-1)[0] >= SHORTEST_STEP) kept.push(sample);
  }
  // What is left over joins the last step.
  if (kept.length && samples.at(-1)[0] > kept.at(-1)[0]) {
    kept[Math.max(1, kept.length - 1)] = samples.at(-1);
  }
  return kept.slice(1).map(([to, pages, items], index) => {
    const [from, earlierPages, earlierItems] = kept[index];
    const rate = (gain) => Math.max(0, gain) / (to - from);
    return { from, to, pages: rate(pages - earlierPages), items: rate(items - earlierItems) };
  });
}

function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= value * 0.9999);
}

export function throughput(samples) {
  const steps = stepsOf(samples);
  if (!steps.length) return { legend: null, chart: el("p.empty", "Nothing has been measured yet.") };
  const [start, end] = [steps[0].from, steps.at(-1).to];
  const peak = Math.max(...steps.flatMap((step) => [step.pages, step.items])) || 1;
  const [unit, scale] = UNITS.find(([, seconds]) => peak * seconds >= 3) ?? UNITS.at(-1);
  const top = ceiling(peak * scale * 1.05);
  const x = (time) => +(((time - start) / (end - start)) * WIDTH).toFixed(1);
  const y = (rate) => +(HEIGHT - ((rate * scale) / top) * HEIGHT).toFixed(1);
  // Level over most of a long step, so that a long pause is not drawn as a slope.
  const widths = steps.map((step) => x(step.to) - x(step.from));
  const line = (series) =>
    steps.reduce((path, step, index) => {
      const [edge, after] = [x(step.from), y(step[series])];
      if (!index) return `M0 ${after}`;
      const ease = Math.min(widths[index - 1], widths[index]) / 2;
      return `${path}H${edge - ease}L${edge + ease} ${after}`;
    }, "") + `H${WIDTH}`;
  const clock = (time) =>
    new Date(time * 1000).toLocaleString([], {
      hourCycle: "h23",
      timeStyle: end - start < 3600 ? "medium" : "short",
      dateStyle: end - start > 43200 ? "short" : undefined,
    });
  const rates = (step) =>
    `${rounded(step.pages * scale)} pages and ${rounded(step.items * scale)} items per ${unit}`;
  const column = (step) =>
    el(
      "rect.step",
      { x: x(step.from), width: x(step.to) - x(step.from), height: HEIGHT },
      el("title", `${clock(step.to)}: ${rates(step)}`),
    );
  const plot = el(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Throughput, lately ${rates(steps.at(-1))}`,
    },
    [0, HEIGHT / 2, HEIGHT].map((level) => el("line", { x2: WIDTH, y1: level, y2: level })),
    el("path.area", { d: `${line("pages")}V${HEIGHT}H0Z` }),
    el("path.pages", { d: line("pages") }),
    el("path.items", { d: line("items") }),
    steps.map(column),
  );
  return {
    legend: [el("span.key.pages", "pages"), el("span.key.items", "items"), `per ${unit}`],
    chart: el(
      "div.chart",
      el("div.levels", [top, top / 2, 0].map((level) => el("span", rounded(level)))),
      plot,
      el("div.times", [start, (start + end) / 2, end].map((time) => el("span", clock(time)))),
    ),
  };
}

// One job in full.

import { throughput } from "./chart.js";
import { allControls } from "./controls.js";
import { address, bar, el, table } from "./dom.js";
import { healthOf, limitOf, problemsOf, progressOf, stateOf } from "./jobs.js";
import { badge, count, counted, latency, percent, rate, relative, roughly, size, span } from "./words.js";

const MAX_COLUMNS = 30;
const STATUS_TONES = { 2: "good", 3: "busy", 4: "warn" };
const LEVEL_TONES = { WARNING: "warn", ERROR: "bad", CRITICAL: "bad" };

const empty = (text) => el("p.empty", text);
const number = (value) => el("td.number", count(value));

function card(name, title, aside, content) {
  const heading = el("div.heading", el("h2", title), el("span.muted", aside));
  return el(`section.card.${name}`, { "data-key": name }, heading, content);
}

export function jobPage(job, details, { time: now, control }) {
  const facts = [
    job.run && ["Run ", count(job.run)],
    job.run && [job.outcome ?? "began", " ", relative(job.ended ?? job.started, now)],
    job.next_run && ["next run ", relative(job.next_run, now)],
  ].filter(Boolean);
  return [
    el(
      "div.title",
      el("h1", { tabindex: -1 }, job.name),
      healthOf(job),
      stateOf(job),
      el("span.muted", facts.map((fact, index) => [index > 0 && " · ", fact])),
      control && allControls(job),
    ),
    el("div.problems", problemsOf(job), details.problem && el("p.note.bad", `Not all is shown: ${details.problem}`)),
    speed(job),
    job.run ? figures(job, details) : !details.problem && el("section.card", empty("It has not run yet.")),
    job.run && el("div.cards", details.records ? cards(job, details, now) : responses(details)),
  ];
}

const figure = (label, text, tone = "plain") => el("div", el("dt", label), el(`dd.ink.${tone}`, text));

function speed(job) {
  const [progress, limit] = [progressOf(job), limitOf(job)];
  if (!progress && !limit) return null;
  const known = (value, words) => (value === null ? "–" : words(value));
  return el(
    "section.card.speed",
    { "data-key": "speed" },
    job.state === "running" &&
      el(
        "dl",
        figure("Pages a minute", known(job.pages_per_minute, rate)),
        figure("Latency", known(job.latency, latency)),
        figure("Time left", known(job.seconds_left, roughly)),
      ),
    el("div.limit", limit && el("p", limit), progress),
  );
}

function figures(job, details) {
  return el(
    "dl.card.figures",
    figure("Pages", count(job.pages)),
    figure("Items", count(job.items)),
    figure("Queued", count(job.queued)),
    figure("Failed", count(details.failed), details.failed ? "bad" : "plain"),
    figure("Downloaded", size(details.bytes)),
    figure("Time", span(details.seconds)),
    figure("Memory", job.pid ? size(job.memory) : "–"),
    figure("CPU", span(job.cpu_seconds)),
    figure("Restarts", count(job.restarts), job.restarts ? "warn" : "plain"),
  );
}

function cards(job, details, now) {
  const { records } = details;
  const { legend, chart } = throughput(records.samples);
  return [
    card("throughput", "Throughput", legend, chart),
    el("div.side", responses(details), fillRates(records.fill)),
    recentItems(records, now),
    recentLog(records.log, records.run),
    history(records.runs, now),
    failures(records.failures),
    job.nodes && nodes(job.nodes),
  ];
}

function meter(label, share, tone, text) {
  return el("div.meter", el("span", { title: label }, label), bar(share, tone), el("span.number", text));
}

function responses({ statuses, exceptions }) {
  const rows = [
    ...Object.entries(statuses).map(([code, n]) => [code, n, STATUS_TONES[code[0]] ?? "bad"]),
    ...Object.entries(exceptions).map(([cause, n]) => [cause, n, "bad"]),
  ];
  const total = rows.reduce((sum, [, n]) => sum + n, 0);
  const meters = rows.map(([label, n, tone]) => meter(label, n / total, tone, count(n)));
  return card("statuses", "Status codes", null, total ? el("div.meters", meters) : empty("No responses yet."));
}

function fillRates(kinds) {
  const total = kinds.reduce((sum, kind) => sum + kind.items, 0);
  const tone = (share) => (share >= 0.9 ? "good" : share >= 0.5 ? "warn" : "bad");
  const meters = kinds.map(({ kind, items, fields }) => [
    kinds.length > 1 && el("h3", kind || "no kind"),
    fields.map(([name, n]) => meter(name, n / items, tone(n / items), percent(n, items))),
  ]);
  const aside = total ? `last ${counted(total, "item")}` : null;
  return card("fill", "Fields filled", aside, total ? el("div.meters", meters) : empty("No items to judge by."));
}

function recentItems({ items, items_run: run, items_too_large: tooLarge, changes }, now) {
  // The fields that have changed come second, where a narrow screen still shows them.
  const [fields, changed] = ["fields", "previous"].map((key) => items.flatMap((item) => item[key]));
  const names = [...new Set([...fields.slice(0, 1), ...changed, ...fields].map(([name]) => name))].slice(0, MAX_COLUMNS);
  const hasChanges = items.some((item) => item.change);
  const cell = (text) => (text ? el("td.value", { title: text }, text) : el("td.muted", "–"));
  const changedCell = (old, text) =>
    el("td.differs", el("del.value", { title: old }, old || "–"), el("ins.value", { title: text }, text || "–"));
  const row = (item) => {
    const [values, previous] = [new Map(item.fields), new Map(item.previous)];
    return el(
      "tr",
      { "data-key": `${item.fetched} ${item.url?.text}` },
      hasChanges && el("td", item.change && badge(item.change)),
      names.map((name) => (previous.has(name) ? changedCell(previous.get(name), values.get(name)) : cell(values.get(name)))),
      el("td.value", address(item.url)),
      el("td.when.muted", relative(item.fetched, now)),
    );
  };
  const headings = [hasChanges && "Change", ...names.map((name) => el("th.field", name)), "Page", "Fetched"];
  const nothing = tooLarge ? "The latest item is too large to show." : "No items yet.";
  const content = items.length ? table(headings.filter(Boolean), items.map(row)) : empty(nothing);
  if (!hasChanges) return card("recent", "Recent items", run && `run ${count(run)}`, content);
  const counts = Object.entries(changes).map(([change, n]) => `${count(n)} ${change}`);
  return card("recent", "Changes", `run ${count(run)}: ${counts.join(", ")}`, content);
}

function recentLog(log, run) {
  const entry = ({ time, level, text }) =>
    el(
      "li",
      { "data-key": time },
      el("time.muted", { datetime: time, title: time }, new Date(time).toLocaleTimeString([], { hourCycle: "h23" })),
      el(`span.level.ink.${LEVEL_TONES[level] ?? "calm"}`, level.toLowerCase()),
      el("span.text", text),
    );
  const list = el("ul", { tabindex: 0, "aria-label": "Log" }, log.map(entry));
  return card("log", "Log", run && `run ${count(run)}, newest first`, log.length ? list : empty("Nothing has been logged."));
}

function history(runs, now) {
  const rows = (run) => [
    el(
      "tr",
      el("td", count(run.number)),
      el("td", badge(run.status), run.health === "warning" && badge(run.health)),
      el("td.when", relative(run.started, now)),
      el("td.number", span(run.seconds)),
      [run.pages, run.items, run.failed].map(number),
    ),
    run.note && el("tr.notes", el("td"), el("td.muted", { colspan: 6 }, run.note)),
  ];
  const headings = ["Run", "Outcome", "Began", "#Took", "#Pages", "#Items", "#Failed"];
  return card("runs", "Runs", null, table(headings, runs.map(rows)));
}

function failures(pages) {
  const entry = (page) =>
    el(
      "li",
      { "data-key": page.url?.text },
      el("div.value", address(page.url)),
      el("div.ink.bad", page.cause),
      el(
        "small.value",
        `run ${page.run} · ${counted(page.attempts, "attempt")}`,
        page.referrer && [" · linked from ", address(page.referrer)],
      ),
    );
  const content = pages.length ? el("ul", pages.map(entry)) : empty("No page has failed.");
  return card("failures", "Failures", null, content);
}

function nodes(all) {
  const row = (node) =>
    el("tr", el("td", node.name, node.self && " (this one)"), el("td", badge(node.state)), number(node.hosts));
  return card("nodes", "Nodes", null, table(["Node", "State", "#Hosts"], all.map(row)));
}

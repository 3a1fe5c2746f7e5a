// One job in full.

import { throughput } from "./chart.js";
import { address, bar, el, table } from "./dom.js";
import { notesOf, progressOf, stateOf } from "./jobs.js";
import { badge, count, counted, percent, relative, size, span } from "./words.js";

const MAX_COLUMNS = 30;
const STATUS_TONES = { 2: "good", 3: "busy", 4: "warn" };

const empty = (text) => el("p.empty", text);
const number = (value) => el("td.number", count(value));

function card(name, title, aside, content) {
  return el(`section.card.${name}`, el("div.heading", el("h2", title), el("span.muted", aside)), content);
}

export function jobPage(job, details, now) {
  const facts = [
    job.run && ["Run ", count(job.run)],
    job.run && [job.outcome ?? "began", " ", relative(job.ended ?? job.started, now)],
    job.next_run && ["next run ", relative(job.next_run, now)],
  ].filter(Boolean);
  return [
    el(
      "div.title",
      el("h1", job.name),
      stateOf(job),
      el("span.muted", facts.map((fact, index) => [index > 0 && " · ", fact])),
      progressOf(job),
    ),
    el("div", notesOf(job), details.problem && el("p.note.bad", `Not all is shown: ${details.problem}`)),
    job.run ? figures(job, details) : !details.problem && el("section.card", empty("It has not run yet.")),
    job.run && el("div.cards", details.runs ? cards(job, details, now) : responses(details)),
  ];
}

function figures(job, details) {
  const figure = (label, text, tone = "plain") => el("div", el("dt", label), el(`dd.ink.${tone}`, text));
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
  const { legend, chart } = throughput(details.samples);
  return [
    card("throughput", "Throughput", legend, chart),
    el("div.side", responses(details), fillRates(details.fill)),
    recentItems(details, now),
    history(details.runs, now),
    failures(details.failures),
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

function recentItems({ items, items_too_large: tooLarge }, now) {
  const names = [...new Set(items.flatMap((item) => item.fields.map(([name]) => name)))].slice(0, MAX_COLUMNS);
  const hasChanges = items.some((item) => item.change);
  const cell = (text) => (text ? el("td.value", { title: text }, text) : el("td.muted", "–"));
  const row = (item) => {
    const values = new Map(item.fields);
    return el(
      "tr",
      hasChanges && el("td", item.change && badge(item.change)),
      names.map((name) => cell(values.get(name))),
      el("td.value", address(item.url)),
      el("td.when.muted", relative(item.fetched, now)),
    );
  };
  const headings = [hasChanges && "Change", ...names.map((name) => el("th.field", name)), "Page", "Fetched"];
  const nothing = tooLarge ? "The latest item is too large to show." : "No items yet.";
  const content = items.length ? table(headings.filter(Boolean), items.map(row)) : empty(nothing);
  return card("recent", "Recent items", null, content);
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

// All jobs: what is wrong with any, a table of them, and a list beside one of them.

import { usualControls } from "./controls.js";
import { bar, el, table } from "./dom.js";
import { badge, count, counted, latency, percent, rate, relative, roughly, toneOf } from "./words.js";

const linkTo = (job) => `#${encodeURIComponent(job.name.toWellFormed())}`;
const hasOpenRun = (job) => Boolean(job.run) && !job.ended;
const shareDone = (job) => job.pages / (job.pages + job.queued || 1);
const isBad = (job) => job.health === "failing" || job.invalid || Boolean(job.error);

export function stateOf(job) {
  return [badge(job.state), job.invalid && job.state !== "invalid" && badge("invalid")];
}

// A message puts a command between backticks.
const withCode = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? el("code", part) : part));

export function problemsOf(job) {
  const codes = job.problems.filter(({ message }) => job.error?.includes(message)).map(({ code }) => code);
  const others = job.problems.filter(({ message }) => !job.error?.includes(message));
  const dissenters = (job.nodes ?? []).filter((node) => !node.agrees);
  return [
    job.error && el("p.note.bad", codes.length > 0 && [el("b", codes.join(", ")), ": "], withCode(job.error)),
    ...others.map(({ code, message }) => el(`p.note.${toneOf(job.health)}`, el("b", code), ": ", withCode(message))),
    ...dissenters.map((node) => el("p.note.warn", `The job file on ${node.name} differs`)),
  ].filter(Boolean);
}

/** Why it is held, or else what limits its speed. */
export function limitOf(job) {
  if (job.reason) return job.reason[0].toUpperCase() + job.reason.slice(1);
  return job.limited_by && `Limited by ${job.limited_by.message}`;
}

export function progressOf(job) {
  if (!hasOpenRun(job)) return null;
  const known = job.pages + job.queued;
  return el(
    "div.progress",
    { title: `${count(job.pages)} of the ${counted(known, "page")} known so far` },
    bar(shareDone(job), toneOf(job.state)),
    el("span", percent(job.pages, known || 1)),
  );
}

export function jobTable({ jobs, time, control }) {
  if (!jobs.length) {
    return el("section.card", el("p.empty", "No jobs yet. Put a job file in the config directory."));
  }
  const headings = ["Job", "Health", "State", "Progress", "#Pages", "#Items", "#Queued", "Last run", "Next run"];
  if (control) headings.push(el("th", { "aria-label": "Controls" }));
  const states = Object.entries(Object.groupBy(jobs, (job) => job.state));
  return [
    el(
      "div.title",
      el("h1", { tabindex: -1 }, "Jobs"),
      el("span.muted", states.map(([state, some]) => `${some.length} ${state}`).join(" · ")),
    ),
    healthOfAll(jobs),
    el("section.card.jobs", { "data-key": "jobs" }, table(headings, jobs.map((job) => jobRows(job, time, control)))),
  ];
}

function healthOfAll(jobs) {
  const troubled = jobs.filter((job) => problemsOf(job).length).sort((a, b) => isBad(b) - isBad(a));
  const entry = (job) =>
    el("div.trouble", { "data-key": job.name }, el("a.name", { href: linkTo(job) }, job.name), el("div", problemsOf(job)));
  const tone = troubled.some(isBad) ? "bad" : troubled.length ? "warn" : "good";
  const verdict = troubled.length
    ? `${troubled.length} of ${counted(jobs.length, "job")} ${troubled.length > 1 ? "need" : "needs"} attention`
    : "No job has a problem";
  return el("section.card.health", el("div.heading", el(`h2.ink.${tone}`, verdict)), troubled.map(entry));
}

function speedOf(job) {
  return [
    job.pages_per_minute !== null && `${rate(job.pages_per_minute)} pages a minute`,
    job.latency !== null && `latency ${latency(job.latency)}`,
    job.seconds_left !== null && `about ${roughly(job.seconds_left)} left`,
    limitOf(job),
  ].filter(Boolean);
}

function jobRows(job, now, control) {
  const figure = (label, number) =>
    el("td.number", { "data-label": label }, job.run ? count(number) : "–");
  const last = job.ended
    ? [el(`span.ink.${toneOf(job.outcome)}`, job.outcome), " ", relative(job.ended, now)]
    : job.started && ["began ", relative(job.started, now)];
  const speed = speedOf(job);
  return el(
    "tbody",
    { "data-key": job.name },
    el(
      "tr.job",
      el("td.name", el("a", { href: linkTo(job) }, job.name)),
      el("td.verdict", healthOf(job)),
      el("td.state", stateOf(job)),
      el("td.share", progressOf(job)),
      figure("Pages", job.pages),
      figure("Items", job.items),
      figure("Queued", job.queued),
      el("td.when.last", { "data-label": "Last run" }, last || "–"),
      el("td.when", { "data-label": "Next run" }, job.next_run ? relative(job.next_run, now) : "–"),
      control && el("td.buttons", usualControls(job)),
    ),
    speed.length > 0 && el("tr.notes", el("td.muted", { colspan: 9 + control }, speed.join(" · "))),
  );
}

/** A job that has never run is not called healthy. */
export function healthOf(job) {
  return (Boolean(job.run) || job.health !== "ok") && badge(job.health);
}

export function jobList({ jobs, time }, chosen) {
  const entry = (job) =>
    el(
      "a",
      { href: linkTo(job), "data-key": job.name, "aria-current": job.name === chosen ? "page" : null },
      el("span.name", job.name),
      badge(job.invalid ? "invalid" : job.health === "ok" ? job.state : job.health),
      progressOf(job) ?? el("small", outlook(job, time)),
    );
  return el("nav", { "aria-label": "Jobs" }, el("a.all", { href: "#" }, "← All jobs"), jobs.map(entry));
}

function outlook(job, now) {
  if (job.next_run) return ["next run ", relative(job.next_run, now)];
  return job.ended ? [`${job.outcome} `, relative(job.ended, now)] : "has not run";
}

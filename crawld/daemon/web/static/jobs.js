// All jobs: as a table, and as a list beside one of them.

import { bar, el, table } from "./dom.js";
import { badge, count, counted, percent, relative, toneOf } from "./words.js";

const linkTo = (job) => `#${encodeURIComponent(job.name.toWellFormed())}`;
const hasOpenRun = (job) => Boolean(job.run) && !job.ended;
const shareDone = (job) => job.pages / (job.pages + job.queued || 1);

export function stateOf(job) {
  const isPlain = job.health === "ok" || (job.health === "failing" && job.state === "failed");
  return [badge(job.state), job.invalid && job.state !== "invalid" && badge("invalid"), !isPlain && badge(job.health)];
}

export function notesOf(job) {
  const problems = job.problems.filter(({ message }) => !job.error?.includes(message));
  const dissenters = (job.nodes ?? []).filter((node) => !node.agrees);
  return [
    job.error && el("p.note.bad", job.error),
    job.reason && el("p.note.warn", job.reason),
    ...problems.map(({ code, message }) => el(`p.note.${toneOf(job.health)}`, el("b", code), `: ${message}`)),
    ...dissenters.map((node) => el("p.note.warn", `The job file on ${node.name} differs`)),
    job.slowed_by.length && el("p.note.calm", `Slowed by the limits of ${job.slowed_by.join(", ")}`),
  ].filter(Boolean);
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

export function jobTable({ jobs, time }) {
  if (!jobs.length) {
    return el("section.card", el("p.empty", "No jobs yet. Put a job file in the config directory."));
  }
  const headings = ["Job", "State", "Progress", "#Pages", "#Items", "#Queued", "Last run", "Next run"];
  const states = Object.entries(Object.groupBy(jobs, (job) => job.state));
  return [
    el(
      "div.title",
      el("h1", "Jobs"),
      el("span.muted", states.map(([state, some]) => `${some.length} ${state}`).join(" · ")),
    ),
    el("section.card.jobs", table(headings, jobs.map((job) => jobRows(job, time)))),
  ];
}

function jobRows(job, now) {
  const figure = (label, number) =>
    el("td.number", { "data-label": label }, job.run ? count(number) : "–");
  const last = job.ended
    ? [el(`span.ink.${toneOf(job.outcome)}`, job.outcome), " ", relative(job.ended, now)]
    : job.started && ["began ", relative(job.started, now)];
  const notes = notesOf(job);
  return [
    el(
      "tr.job",
      el("td.name", el("a", { href: linkTo(job) }, job.name)),
      el("td.state", stateOf(job)),
      el("td.share", progressOf(job)),
      figure("Pages", job.pages),
      figure("Items", job.items),
      figure("Queued", job.queued),
      el("td.when.last", { "data-label": "Last run" }, last || "–"),
      el("td.when", { "data-label": "Next run" }, job.next_run ? relative(job.next_run, now) : "–"),
    ),
    notes.length > 0 && el("tr.notes", el("td", { colspan: 8 }, notes)),
  ];
}

export function jobList({ jobs, time }, chosen) {
  const entry = (job) =>
    el(
      "a",
      { href: linkTo(job), "aria-current": job.name === chosen ? "page" : null },
      el("span.name", job.name),
      badge(job.invalid ? "invalid" : job.state),
      progressOf(job) ?? el("small", outlook(job, time)),
    );
  return el("nav", { "aria-label": "Jobs" }, el("a.all", { href: "#" }, "← All jobs"), jobs.map(entry));
}

function outlook(job, now) {
  if (job.next_run) return ["next run ", relative(job.next_run, now)];
  return job.ended ? [`${job.outcome} `, relative(job.ended, now)] : "has not run";
}

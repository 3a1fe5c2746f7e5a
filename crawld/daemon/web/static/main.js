// Asks the daemon how things stand, again and again. The address's fragment names the job shown.

import { el, show } from "./dom.js";
import { jobPage } from "./job.js";
import { jobList, jobTable } from "./jobs.js";
import { counted, size } from "./words.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;

const [page, daemon, link] = ["page", "daemon", "link"].map((id) => document.getElementById(id));
let timer;
let turn = 0;
let shownJob;

function chosenJob() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

async function ask(path) {
  // A link may hold the password, which the browser keeps and fetch() refuses to see in a URL.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function draw(status, name, details) {
  const job = details && status.jobs.find((one) => one.name === name);
  const unsent = status.unsent_alerts;
  const notes = el(
    "div",
    status.error && el("p.note.bad", status.error),
    unsent > 0 && el("p.note.warn", `${counted(unsent, "alert")} could not be sent yet; see the log.`),
    name !== "" && !job && el("p.note.calm", `There is no job named ${name}.`),
  );
  if (name !== shownJob) {
    page.replaceChildren();
    scrollTo(0, 0);
  }
  shownJob = name;
  document.title = `${job ? name : status.host} · crawld`;
  show(daemon, `${status.host} · ${size(status.memory)}`);
  if (job) show(page, jobList(status, name), el("main", notes, jobPage(job, details, status.time)));
  else show(page, el("main", notes, jobTable(status)));
}

async function refresh() {
  clearTimeout(timer);
  const [mine, name] = [++turn, chosenJob()];
  const questions = [ask("api/jobs"), name ? ask(`api/job?${new URLSearchParams({ name })}`) : null];
  const [status, details] = await Promise.all(questions).catch(() => []);
  if (mine !== turn) return;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  page.classList.toggle("stale", !status);
  show(link, status ? el("span.badge.good", "live") : el("span.badge.bad", "no answer; trying again"));
  if (status) draw(status, name, details);
}

addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();

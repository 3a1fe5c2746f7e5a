// Asks the daemon how things stand, again and again. The address's fragment names the job shown.

import { onPress } from "./controls.js";
import { el, show } from "./dom.js";
import { jobPage } from "./job.js";
import { jobList, jobTable } from "./jobs.js";
import { counted, size } from "./words.js";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 10000;
const ANSWER_SHOWN_MS = 6000;

const [page, daemon, link, answer] = ["page", "daemon", "link", "answer"].map((id) => document.getElementById(id));
let timer;
let answerTimer;
let refreshes = 0;
let shownJob;

function chosenJob() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

// A link may hold the password, which the browser keeps and fetch() refuses to see in a URL.
const urlOf = (path) => new URL(path, location.origin + location.pathname);

async function ask(path) {
  const response = await fetch(urlOf(path), { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function act(name, action) {
  const say = (tone, text) => show(answer, el(`p.note.${tone}`, text.trim()));
  clearTimeout(answerTimer);
  say("calm", `${name}: asked to ${action}…`);
  try {
    const url = urlOf(`api/act?${new URLSearchParams({ name, action })}`);
    const response = await fetch(url, { method: "POST", headers: { "X-Requested-With": "crawld" } });
    say(response.ok ? "good" : "bad", await response.text());
  } catch {
    say("bad", `The daemon did not answer, so ${name} may not have been told to ${action}.`);
  }
  clearTimeout(answerTimer);
  answerTimer = setTimeout(() => show(answer), ANSWER_SHOWN_MS);
  await refresh();
}

function draw(status, name, details) {
  const job = details && status.jobs.find((one) => one.name === name);
  const unsent = status.unsent_alerts;
  const notes = el(
    "div",
    { "data-key": "notes" },
    status.error && el("p.note.bad", status.error),
    unsent > 0 && el("p.note.warn", `${counted(unsent, "alert")} could not be sent yet; see the log.`),
    name !== "" && !job && el("p.note.calm", `There is no job named ${name}.`),
  );
  const hasMoved = shownJob !== undefined && name !== shownJob;
  if (hasMoved) {
    page.replaceChildren();
    scrollTo(0, 0);
  }
  shownJob = name;
  document.title = `${job ? name : status.host} · crawld`;
  show(daemon, `${status.host} · ${size(status.memory)}`);
  if (job) show(page, jobList(status, name), el("main", notes, jobPage(job, details, status)));
  else show(page, el("main", notes, jobTable(status)));
  if (hasMoved) page.querySelector("h1")?.focus({ preventScroll: true });
}

async function refresh() {
  clearTimeout(timer);
  const [mine, name] = [++refreshes, chosenJob()];
  const questions = [ask("api/jobs"), name ? ask(`api/job?${new URLSearchParams({ name })}`) : null];
  const [status, details] = await Promise.all(questions).catch(() => []);
  if (mine !== refreshes) return;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  page.classList.toggle("stale", !status);
  show(link, status ? el("span.badge.good", "live") : el("span.badge.bad", "no answer; trying again"));
  if (status) draw(status, name, details);
}

onPress(act);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();

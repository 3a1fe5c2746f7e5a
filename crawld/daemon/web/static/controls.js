// The buttons that start, pause, resume and stop a job, under `[web] control`.

import { el } from "./dom.js";

// The states in which each action would change something.
const ACTIONS = {
  start: ["idle", "failed", "stopped"],
  pause: ["idle", "failed", "running", "waiting"],
  resume: ["paused", "stopped"],
  stop: ["idle", "failed", "running", "waiting", "paused"],
};
const USUAL = { running: "pause", waiting: "pause", paused: "resume" };

function button(job, action) {
  const label = action[0].toUpperCase() + action.slice(1);
  // A job whose file is broken may still have a schedule, and its state is hidden.
  const isPossible = job.state === "invalid" ? action !== "start" : ACTIONS[action].includes(job.state);
  return el(
    "button",
    {
      type: "button",
      "data-job": job.name,
      "data-action": action,
      "aria-label": `${label} ${job.name}`,
      "aria-disabled": !isPossible, // not `disabled`, which would throw the focus off it
    },
    label,
  );
}

export function allControls(job) {
  return el("div.controls", { "data-key": "controls" }, Object.keys(ACTIONS).map((one) => button(job, one)));
}

export function usualControls(job) {
  return el("div.controls", button(job, USUAL[job.state] ?? "start"), button(job, "stop"));
}

/** Calls `act(name, action)` when a button is pressed, one at a time for each job. */
export function onPress(act) {
  const busy = new Set();
  document.addEventListener("click", async ({ target, detail }) => {
    const { job, action } = target.closest("button[aria-disabled=false]")?.dataset ?? {};
    // The second half of a double click would undo the first, once Pause has become Resume.
    if (!action || busy.has(job) || detail > 1) return;
    busy.add(job);
    await act(job, action).finally(() => busy.delete(job));
  });
}

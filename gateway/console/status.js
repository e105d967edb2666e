// Says whether what the page shows is current, and what is wrong with the fleet.

/** @import { Fleet } from "./api.js" */
import { Unanswered } from "./api.js";
import { find } from "./dom.js";
import { counted, span } from "./format.js";

/** @type {number | undefined} */
let answered;

/** @param {Fleet} fleet */
export function showStatus({ name, hasRedis, nodes }) {
  answered = performance.now();
  find("#fleet").textContent = `fleet ${name}`;
  const silent = nodes.filter((node) => !node.answers).length;
  const faults = [
    !hasRedis && "Redis is unreachable",
    nodes.length === 0 && "no node is running",
    silent > 0 && `no answer from ${counted(silent, "node")}`,
  ].filter(Boolean);
  show(faults.join(", ") || "live", faults.length ? "bad" : "good", false);
}

/** @param {unknown} error */
export function showSilence(error) {
  const age = answered === undefined ? "" : `: this is ${span((performance.now() - answered) / 1000)} old`;
  const why = error instanceof Error && !(error instanceof Unanswered) ? error.message : "the gateway does not answer";
  show(`${why}${age}`, "bad", true);
}

/**
 * @param {string} text
 * @param {string} mood
 * @param {boolean} isStale
 */
function show(text, mood, isStale) {
  const [status, main] = [find("#status"), find("main")];
  if (status.textContent !== text) status.textContent = text;
  status.dataset.mood = mood;
  main.classList.toggle("stale", isStale);
  [find("#login").hidden, main.hidden, find("#session").hidden] = [true, answered === undefined, false];
}

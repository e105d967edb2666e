// Each queue's length and waiting times.

/** @import { Queue } from "./api.js" */
import { call } from "./api.js";
import { fill, find, make } from "./dom.js";

/** How long until the next reading: of a game that has queues, and of one that has none. */
const [INTERVAL, IDLE_INTERVAL] = [2000, 10_000];

const card = find("#queues");
let nextRefresh = 0;

export async function refreshQueues() {
  if (Date.now() < nextRefresh) return;
  nextRefresh = Infinity;
  /** @type {Queue[] | null} */
  const queues = await call("queues", {}).catch(() => null);
  nextRefresh = Date.now() + (queues?.length === 0 ? IDLE_INTERVAL : INTERVAL);
  card.hidden = queues ? queues.length === 0 : card.hidden;
  const rows = (queues ?? []).sort((a, b) => a.name.localeCompare(b.name)).map(row);
  find(".rows", card).replaceChildren(...rows);
}

/** @param {Queue} queue */
function row({ name, stats }) {
  const element = make("queue");
  const typical = stats.typicalWait === undefined ? "no match yet" : `typically ${stats.typicalWait.toFixed(1)} s`;
  fill(element, {
    name,
    length: `${stats.players} waiting, ${stats.vacancies} wanted as replacements`,
    waits: `longest ${stats.longestWait.toFixed(0)} s, ${typical}`,
  });
  return element;
}

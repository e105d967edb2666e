// Reading leaderboards, and removing a cheat's row.

/** @import { BoardListing, ScoreRow } from "./api.js" */
import { call } from "./api.js";
import { confirm, fill, find, make, notify } from "./dom.js";

const REFRESH_INTERVAL = 10_000;

const card = find("#boards");
/** @type {HTMLSelectElement} */
const picker = find("select", card);
/** @type {HTMLInputElement} */
const keyField = find("[name=key]", card);
const scores = find("#scores");
let nextRefresh = 0;
/** Counts the readings, so that only the last is shown. */
let asked = 0;

/** Shows the card once there is a board. */
export async function refreshBoards() {
  if (Date.now() < nextRefresh) return;
  nextRefresh = Date.now() + REFRESH_INTERVAL;
  /** @type {BoardListing[] | null} */
  const boards = await call("boards", {}).catch(() => null);
  const [shown, chosen] = [[...picker.options].map((option) => option.value), picker.value];
  if (!boards || String(boards.map((it) => it.name)) === String(shown)) return;
  picker.replaceChildren(...boards.map(({ name }) => new Option(name, name, false, name === chosen)));
  card.hidden = boards.length === 0;
  if (!card.hidden) await read();
}

async function read() {
  const [turn, board, key] = [++asked, picker.value, keyField.value];
  /** @type {ScoreRow[]} */
  const rows = await call("scores", { board, key });
  if (turn !== asked) return;
  const elements = rows.map((row) => {
    const element = make("score");
    fill(element, { rank: String(row.rank), key: row.key, data: row.data, score: String(row.score) });
    find("button", element).onclick = () => remove(board, row).catch(notify);
    return element;
  });
  scores.replaceChildren(...elements);
  const own = elements[rows.findIndex((row) => row.key === key)];
  own?.setAttribute("aria-current", "true");
  own?.scrollIntoView({ block: "nearest" });
}

/**
 * @param {string} board
 * @param {ScoreRow} row
 */
async function remove(board, { key, score }) {
  const detail = `“${key}” loses its score of ${score} on ${board}, and those below it move up.`;
  if ((await confirm({ title: "Remove this row?", detail, verb: "Remove" })) === undefined) return;
  await call("remove-score", { board, key });
  if (keyField.value === key) keyField.value = "";
  await read();
}

picker.onchange = () => read().catch(notify);

find("form", card).onsubmit = (event) => {
  event.preventDefault();
  read().catch(notify);
};

// What every store has under one key, such as a player's id.

/** @import { Saved } from "./api.js" */
import { call } from "./api.js";
import { fill, find, make } from "./dom.js";
import { cut } from "./format.js";

const card = find("#saved");
/** @type {HTMLInputElement} */
const keyField = find("input", card);
const [values, more] = [find("#saved-values"), find("#more-saved")];
/** Counts the look-ups, so that only the last is shown. */
let asked = 0;

/** @param {string} key */
export async function lookUp(key, from = "") {
  const turn = ++asked;
  [keyField.value, values.dataset.empty, more.hidden] = [key, "Looking…", true];
  if (!from) values.replaceChildren();
  card.scrollIntoView({ block: "nearest" });
  /** @type {Saved | Error} */
  const found = await call("look-up", { key, from }).catch((/** @type {Error} */ error) => error);
  if (turn !== asked) return;
  if (found instanceof Error) {
    values.replaceChildren();
    values.dataset.empty = found.message;
    return;
  }
  for (const [store, json] of found.values) {
    const element = make("saved-value");
    fill(element, { store, json: cut(json) });
    values.append(element);
  }
  const { next } = found;
  values.dataset.empty = `No store${next === null ? "" : " so far"} has the key “${key}”.`;
  Object.assign(more, { hidden: next === null, onclick: () => lookUp(key, next ?? "") });
}

find("form", card).onsubmit = (event) => {
  event.preventDefault();
  void lookUp(keyField.value);
};

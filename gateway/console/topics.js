// Tailing a topic, and publishing on it.

import { call, tail } from "./api.js";
import { fill, find, make, notify } from "./dom.js";

const MAX_SHOWN = 200;
const MAX_LENGTH = 2000;

/** @type {HTMLFormElement} */
const form = find("#topics");
const [button, heard] = [find("#tail"), find("#heard")];
/** @type {AbortController | undefined} */
let tailing;

form.onsubmit = (event) => {
  event.preventDefault();
  call("publish", Object.fromEntries(new FormData(form))).then(() => notify("Published."), notify);
};

button.onclick = async () => {
  /** @type {HTMLInputElement} */
  const topic = find("[name=topic]", form);
  if (tailing || !topic.reportValidity()) return tailing?.abort();
  const { signal } = (tailing = new AbortController());
  try {
    const events = await tail(topic.value, signal);
    [button.textContent, heard.dataset.empty] = ["Stop", `Nothing yet on ${topic.value}.`];
    heard.replaceChildren();
    for await (const { from, json, gap } of events)
      show(gap ? "gap" : from, gap ? "Messages may have been lost." : json);
    notify(new Error("The gateway has stopped."));
  } catch (error) {
    if (!signal.aborted) notify(error);
  }
  [tailing, button.textContent] = [undefined, "Tail"];
};

/**
 * @param {string} from
 * @param {string} json
 */
function show(from, json) {
  const row = make("message");
  fill(row, { from, json: json.length > MAX_LENGTH ? `${json.slice(0, MAX_LENGTH)}…` : json });
  heard.prepend(row);
  heard.children[MAX_SHOWN]?.remove();
}

// Tailing a topic, and publishing on it.

import { call, tail } from "./api.js";
import { fill, find, make, notify } from "./dom.js";
import { cut } from "./format.js";

const MAX_SHOWN = 200;
const MAX_LENGTH = 2000;
const RETRY_DELAY = 1000;

/** @type {HTMLFormElement} */
const form = find("#topics");
/** @type {[HTMLInputElement, HTMLInputElement]} */
const [topicField, messageField] = [find("[name=topic]", form), find("[name=json]", form)];
const [button, heard, state] = [find("#tail"), find("#heard"), find("#tailing")];
/** @type {AbortController | undefined} */
let tailing;
/** Each publish waits for the one before, to keep them in order. */
let publishing = Promise.resolve();

// The box is emptied at once, so that the second half of a double click has nothing to publish.
form.onsubmit = (event) => {
  event.preventDefault();
  const [topic, json] = [topicField.value, messageField.value];
  messageField.value = "";
  publishing = publishing.then(() => publish(topic, json));
};

/**
 * @param {string} topic
 * @param {string} json
 */
async function publish(topic, json) {
  try {
    const isStored = await call("publish", { topic, json });
    notify(isStored ? "Published." : new Error("Redis has not taken it. The gateway sends it when it can."));
  } catch (error) {
    notify(error);
    messageField.value ||= json;
  }
}

button.onclick = async (/** @type {MouseEvent} */ event) => {
  if (event.detail > 1) return;
  if (tailing || !topicField.reportValidity()) return tailing?.abort();
  const topic = topicField.value;
  heard.replaceChildren();
  [tailing, heard.dataset.empty] = [new AbortController(), ""];
  await follow(topic, tailing);
  [tailing, button.textContent, heard.dataset.empty] = [undefined, "Tail", "Tail a topic to see its messages."];
  showState(heard.childElementCount ? `stopped tailing ${topic}` : "", "quiet");
};

/**
 * Listens through whichever gateway answers, until it is stopped or refused.
 * @param {string} topic
 * @param {AbortController} controller
 */
async function follow(topic, controller) {
  const { signal } = controller;
  button.textContent = "Stop";
  showState(`connecting to ${topic}…`, "quiet");
  while (!signal.aborted) {
    let isListening = false;
    await tail(topic, signal, ({ from, json, gap, refusal }) => {
      if (refusal) {
        notify(new Error(refusal));
        return controller.abort();
      }
      if (!isListening) showState(`tailing ${topic}`, "quiet");
      [isListening, heard.dataset.empty] = [true, `Nothing yet on ${topic}.`];
      if (gap) show("gap", "Messages may have been lost.");
      else if (json !== undefined) show(from ?? "", json);
    });
    if (signal.aborted) return;
    if (isListening) show("gap", "The gateway was lost, and with it what is published until the tail is back.");
    showState(`reconnecting to ${topic}…`, "bad");
    await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY));
  }
}

/**
 * @param {string} text
 * @param {string} className
 */
function showState(text, className) {
  Object.assign(state, { textContent: text, className });
}

/**
 * The newest comes last, and the list follows it unless somebody is reading.
 * @param {string} from
 * @param {string} json
 */
function show(from, json) {
  const isRead = heard.matches(":hover") || heard.scrollTop + heard.clientHeight < heard.scrollHeight - 5;
  const row = make("message");
  fill(row, { from, json: cut(json, MAX_LENGTH) });
  row.classList.toggle("bad", from === "gap");
  heard.append(row);
  while (heard.childElementCount > MAX_SHOWN * (isRead ? 10 : 1)) heard.firstElementChild?.remove();
  if (!isRead) heard.scrollTop = heard.scrollHeight;
}

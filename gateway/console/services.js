// Listing, reading and calling services.

/** @import { ServiceKey, ServiceNames } from "./api.js" */
import { call } from "./api.js";
import { confirm, fill, find, make, notify } from "./dom.js";
import { cut } from "./format.js";
import { may } from "./login.js";

/** A call of a service has 30 s, and may be tried on a second node. */
const CALL_TIME = 70_000;
const RETRY_DELAY = 10_000;

const card = find("#services");
/** @type {HTMLSelectElement} */
const picker = find("select", card);
/** @type {HTMLFormElement} */
const form = find("form", card);
/** @type {[HTMLInputElement, HTMLInputElement, HTMLInputElement]} */
const [keyField, methodField, argumentsField] = [
  find("[name=key]", form),
  find("[name=method]", form),
  find("[name=json]", form),
];
const [keys, results, data] = [find("#keys"), find("#results"), find("#key-data")];
let nextRefresh = 0;
/** Counts the readings, so that only the last is shown. */
let asked = 0;

/** Shows the card once the fleet has services. */
export async function refreshServices() {
  if (Date.now() < nextRefresh) return;
  nextRefresh = Date.now() + RETRY_DELAY;
  /** @type {ServiceNames | null} */
  const listed = await call("services", {}).catch(() => null);
  const [shown, chosen] = [[...picker.options].map((option) => option.value), picker.value];
  if (!listed || String(listed.names) === String(shown)) return;
  picker.replaceChildren(...listed.names.map((name) => new Option(name, name, false, name === chosen)));
  card.hidden = listed.names.length === 0;
  if (!card.hidden) await listKeys("");
}

/** @param {string} from */
async function listKeys(from) {
  const service = picker.value;
  /** @type {ServiceNames} */
  const { names, hasMore } = await call("services", { service, key: from });
  if (service !== picker.value) return;
  const row = (/** @type {string} */ name) => {
    const element = make("key");
    fill(element, { name });
    element.onclick = () => read((keyField.value = name)).catch(notify);
    return element;
  };
  keys.replaceChildren(...names.map(row));
  find("#more-keys").hidden = !hasMore;
}

/** @param {string} key */
async function read(key) {
  const turn = ++asked;
  /** @type {ServiceKey} */
  const found = await call("read", { service: picker.value, key });
  const timers = found.timers.map((it) => {
    const failures = it.tries ? `, after ${it.tries} failures` : "";
    return `${it.method} ${JSON.stringify(it.arguments)} at ${new Date(it.dueMs).toISOString()}${failures}\n`;
  });
  const text = timers.join("") + (found.data === null ? "The key has no data." : JSON.stringify(found.data, null, 2));
  if (turn === asked) data.textContent = cut(text);
}

picker.onchange = () => {
  data.textContent = results.textContent = "";
  asked++;
  listKeys("").catch(notify);
};

const readKey = () => Promise.all([read(keyField.value), listKeys(keyField.value)]).catch(notify);
find("#read-key").onclick = readKey;
keyField.onkeydown = (/** @type {KeyboardEvent} */ event) => {
  if (event.key !== "Enter" || may("call")) return;
  event.preventDefault();
  void readKey();
};

form.onsubmit = async (event) => {
  event.preventDefault();
  const [service, key, method, json] = [picker.value, keyField.value, methodField.value, argumentsField.value];
  const detail = `The key “${key}” of ${service} runs it with ${json || "no arguments"}, and may change its data.`;
  if ((await confirm({ title: `Call ${method}?`, detail, verb: "Call" })) === undefined) return;
  [results.textContent, results.className] = ["Calling…", ""];
  try {
    results.textContent = `${method} gave ${await call("call", { service, key, method, json }, undefined, CALL_TIME)}`;
  } catch (error) {
    [results.textContent, results.className] = [/** @type {Error} */ (error).message, "bad"];
  }
  await read(key).catch(notify);
};

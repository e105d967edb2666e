// Logging in and out, and what the key allows.

/** @import { Caller } from "./api.js" */
import { Unauthorized, call, secret } from "./api.js";
import { find } from "./dom.js";

/** @type {HTMLFormElement} */
const form = find("#login");
const REFUSAL = "outrigger-refusal";
/** @type {Caller | undefined} */
let caller;

// Nothing of the fleet is left on the page.
find("#log-out").onclick = () => {
  secret.forget();
  location.reload();
};
window.onhashchange = async () => (await takeKey()) && location.reload();

/** The link that `dev` prints has a key after the `#`, which is never sent to a server. Returns whether this has one. */
export async function takeKey() {
  const key = /^#([0-9a-f]{32})$/.exec(location.hash)?.[1];
  if (!key) return false;
  history.replaceState(null, "", location.pathname);
  // An old link must not replace a secret that works.
  const refusal = await call("fleet", {}, key).catch((/** @type {unknown} */ error) => error);
  if (refusal instanceof Unauthorized && secret.get() !== null) return false;
  secret.set(key);
  return true;
}

/**
 * The style sheet hides whatever `data-needs` a right that the page lacks.
 * @param {Caller} latest
 */
export function showCaller(latest) {
  caller = latest;
  [document.body.dataset.may, find("#caller").textContent] = [caller.rights.join(" "), caller.name];
}

/** @param {string} right */
export function may(right) {
  return Boolean(caller?.rights.includes(right));
}

/**
 * Shows the form until a secret or a key has been typed. Whatever an earlier one has shown is cleared away first.
 * @param {string} refusal
 * @returns {Promise<void>}
 */
export function askForSecret(refusal) {
  secret.forget();
  if (caller) {
    sessionStorage.setItem(REFUSAL, refusal);
    location.reload();
  }
  find("#refusal").textContent = refusal || sessionStorage.getItem(REFUSAL);
  if (!caller) sessionStorage.removeItem(REFUSAL);
  [form.hidden, find("main").hidden, find("#session").hidden] = [false, true, true];
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      secret.set(/** @type {HTMLInputElement} */ (find("input", form)).value);
      form.reset();
      resolve();
    };
  });
}

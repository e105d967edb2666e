// Logging in and out.

import { Unauthorized, call, secret } from "./api.js";
import { find } from "./dom.js";

/** @type {HTMLFormElement} */
const form = find("#login");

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
 * Shows the form until a secret has been typed.
 * @param {string} refusal
 * @returns {Promise<void>}
 */
export function askForSecret(refusal) {
  secret.forget();
  find("#refusal").textContent = refusal;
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

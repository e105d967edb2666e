// Logs in, and then refreshes the page each second.

/** @import { Fleet } from "./api.js" */
import { Unauthorized, call, hasSecret, logIn } from "./api.js";
import { showSamples, wantedSince } from "./charts.js";
import { find } from "./dom.js";
import { showLists } from "./lists.js";
import "./topics.js";
import { refreshTree } from "./tree.js";

const INTERVAL = 1000;

/** @type {HTMLFormElement} */
const login = find("#login");
/** @type {HTMLInputElement} */
const search = find("#search");

/** @param {"login" | "live" | "away"} state */
function showState(state) {
  const status = find("#status");
  [login.hidden, find("main").hidden, status.hidden] = [state !== "login", state === "login", state === "login"];
  [status.textContent, status.dataset.mood] =
    state === "live" ? ["live", "good"] : ["the gateway does not answer", "bad"];
}

/** Returns whether the secret is still worth trying. */
async function refresh() {
  try {
    /** @type {Fleet} */
    const fleet = await call("fleet", { since: wantedSince(), search: search.value });
    showState("live");
    find("#fleet").textContent = `fleet ${fleet.name}`;
    showSamples(fleet.samples);
    showLists(fleet);
    await refreshTree();
  } catch (error) {
    if (error instanceof Unauthorized) return false;
    showState("away");
  }
  return true;
}

async function watch() {
  while (document.hidden || (await refresh())) await new Promise((resolve) => setTimeout(resolve, INTERVAL));
  showState("login");
  find("#refusal").textContent = "That is not this fleet's secret.";
}

login.onsubmit = (event) => {
  event.preventDefault();
  logIn(/** @type {HTMLInputElement} */ (find("input", login)).value);
  login.reset();
  void watch();
};

// The link that `dev` prints has a key after the `#`, which is never sent to a server.
window.onhashchange = () => location.reload();
if (location.hash) {
  logIn(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
}
if (hasSecret()) void watch();
else showState("login");

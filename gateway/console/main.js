// Refreshes the page each second.

/** @import { Fleet } from "./api.js" */
import { Unauthorized, call, secret } from "./api.js";
import { showSamples, wantedSince } from "./charts.js";
import { find, notify } from "./dom.js";
import { showLists } from "./lists.js";
import { askForSecret, may, showCaller, takeKey } from "./login.js";
import { refreshBoards } from "./boards.js";
import { refreshQueues } from "./queues.js";
import "./saved.js";
import { refreshServices } from "./services.js";
import { showSilence, showStatus } from "./status.js";
import "./topics.js";
import { refreshTree } from "./tree.js";
import { showVersions } from "./versions.js";

const INTERVAL = 1000;

async function refresh() {
  const search = /** @type {HTMLInputElement} */ (find("#search")).value.trim();
  /** @type {Fleet} */
  const fleet = await call("fleet", { since: wantedSince(), search });
  showCaller(fleet.caller);
  showStatus(fleet);
  showVersions(fleet.versions);
  showSamples(fleet);
  showLists(fleet, search);
  void refreshTree();
  refreshQueues().catch(notify);
  if (!may("explore")) return;
  refreshServices().catch(notify);
  refreshBoards().catch(notify);
}

await takeKey();
if (secret.get() === null) await askForSecret("");
for (;;) {
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    if (error instanceof Unauthorized) {
      await askForSecret(`That does not open the console: ${error.message}.`);
      continue;
    }
    showSilence(error);
  }
  await new Promise((resolve) => setTimeout(resolve, INTERVAL));
}

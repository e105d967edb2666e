// Where one server's time goes.

/** @import { Cost, Profile } from "./api.js" */
import { call } from "./api.js";
import { fill, find, make } from "./dom.js";

const [card, summary] = [find("#profile"), find("#profile-summary")];
/** Counts the profiles that have been asked for, so that only the last is shown. */
let asked = 0;

find("#close-profile").onclick = () => (card.hidden = true);

/** @param {string} serverId */
export async function profile(serverId) {
  const turn = ++asked;
  find("h2 code", card).textContent = serverId;
  summary.textContent = "Sampling for 3 s…";
  for (const list of card.querySelectorAll(".scroll")) list.replaceChildren();
  card.hidden = false;
  card.scrollIntoView({ block: "nearest" });
  /** @type {Profile | Error} */
  const result = await call("profile", { serverId }).catch((/** @type {Error} */ error) => error);
  if (turn !== asked) return;
  if (result instanceof Error) summary.textContent = result.message;
  else show(result);
}

/** @param {Profile} profile */
function show({ totalMs, scriptsMs, engineMs, handlers, lines }) {
  const share = (/** @type {number} */ ms) => `${Math.max(0, (100 * ms) / Math.max(1, totalMs)).toFixed(1)}%`;
  const idle = totalMs - scriptsMs - engineMs;
  summary.textContent = `${share(scriptsMs)} in scripts, ${share(engineMs)} in the engine, ${share(idle)} idle`;
  const row = (/** @type {Cost} */ { location, ms }) => {
    const element = make("cost");
    fill(element, { location, share: share(ms) });
    return element;
  };
  find("#handlers").replaceChildren(...handlers.map(row));
  find("#lines").replaceChildren(...lines.map(row));
}

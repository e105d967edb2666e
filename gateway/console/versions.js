// Players and errors for each version of the game.

/** @import { Version } from "./api.js" */
import { fill, find, sync } from "./dom.js";
import { counted } from "./format.js";

/**
 * The card is there while more than one version runs.
 * @param {Version[]} versions
 */
export function showVersions(versions) {
  find("#versions").hidden = versions.length < 2;
  sync(find("#versions .rows"), "version", versions, (it) => it.version, show);
}

/**
 * @param {HTMLElement} element
 * @param {Version} version
 */
function show(element, { version, nodes, drainingNodes, players, scriptErrors, canary }) {
  const state = canary === null ? (drainingNodes === nodes ? "draining" : "live") : `canary, ${canary}%`;
  const figures = [counted(nodes, "node"), counted(players, "player"), counted(scriptErrors, "script error")];
  fill(element, { version, figures: figures.join(", "), state });
  find(".pill", element).dataset.mood = state === "live" ? "good" : "warn";
}

// Players choose their own names and words, so those go in as text and never as HTML.

import { colorOf } from "./draw.js";

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {(string | Node)[]} contents
 */
export function element(tag, ...contents) {
  const made = document.createElement(tag);
  made.append(...contents);
  return made;
}

/** @param {string} name */
export function nameTag(name) {
  const tag = element("bdi", name);
  tag.style.color = colorOf(name);
  return tag;
}

// Builds the page from its templates. Text only ever goes in as `textContent`.

const NOTICE_TIME = 5000;
const MAX_HELD_ROWS = 2000;
const canHover = matchMedia("(hover: hover)");

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, within = document) {
  return /** @type {T} */ (within.querySelector(selector));
}

/**
 * @param {string} template
 * @returns {HTMLElement}
 */
export function make(template) {
  const { content } = /** @type {HTMLTemplateElement} */ (find(`template#${template}`));
  return /** @type {HTMLElement} */ (content.firstElementChild?.cloneNode(true));
}

/**
 * @param {HTMLElement} element
 * @param {Record<string, string>} fields
 */
export function fill(element, fields) {
  for (const [name, text] of Object.entries(fields)) {
    const field = element.dataset.field === name ? element : find(`[data-field=${name}]`, element);
    if (field.textContent !== text) field.textContent = text;
  }
}

/**
 * Shows an element for each item. Those that stay are not rebuilt, so focus and clicks survive a refresh.
 *
 * Nothing moves under the pointer: while it is over the list, rows that have gone are only struck out, and new
 * ones are added at the end, or wait if that is in the middle of another list.
 * @template T
 * @param {HTMLElement} list
 * @param {string} template
 * @param {T[]} items
 * @param {(item: T) => string | number} keyOf
 * @param {(element: HTMLElement, item: T) => void} show
 */
export function sync(list, template, items, keyOf, show) {
  const keys = new Set(items.map((item) => String(keyOf(item))));
  const shown = new Map(
    [...list.children].map((child) => [child.getAttribute("data-key") ?? "", /** @type {HTMLElement} */ (child)]),
  );
  const isHeld = canHover.matches && list.closest(".scroll")?.matches(":hover") && shown.size < MAX_HELD_ROWS;
  const canGrow = !list.closest("[data-key]")?.nextElementSibling;
  for (const [key, element] of shown) {
    element.inert = !keys.has(key);
    if (element.inert && !isHeld) element.remove();
  }
  items.forEach((item, index) => {
    const key = String(keyOf(item));
    const element = shown.get(key) ?? make(template);
    element.dataset.key = key;
    show(element, item);
    if (!isHeld && list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
    else if (!element.parentNode && canGrow) list.append(element);
  });
}

/** @type {ReturnType<typeof setTimeout> | undefined} */
let noticeTimer;

/** @param {unknown} what A sentence, or an error. */
export function notify(what) {
  const notice = find("#notice");
  notice.textContent = what instanceof Error ? what.message : String(what);
  notice.className = what instanceof Error ? "bad" : "";
  notice.hidden = false;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_TIME);
}

/**
 * Asks before an action. Gives the reason that was typed, or nothing if the operator thinks better of it.
 * @param {{ title: string, detail: string, verb: string, asksReason?: boolean }} question
 * @returns {Promise<string | undefined>}
 */
export function confirm({ title, detail, verb, asksReason }) {
  /** @type {HTMLDialogElement} */
  const dialog = find("#confirm");
  /** @type {HTMLInputElement} */
  const reason = find("input", dialog);
  find("h2", dialog).textContent = title;
  find("p", dialog).textContent = detail;
  find(".danger", dialog).textContent = verb;
  [reason.value, reason.hidden, dialog.returnValue] = ["", !asksReason, "no"];
  dialog.showModal();
  // A stray Enter must not drain a node.
  if (!asksReason) find('[value="no"]', dialog).focus();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? reason.value : undefined);
  });
}

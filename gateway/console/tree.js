// One server's tree, an instance at a time.

/** @import { Browsed } from "./api.js" */
import { Unanswered, call } from "./api.js";
import { fill, find, notify, sync } from "./dom.js";
import { counted } from "./format.js";

/** Stands for the server itself, above its roots. */
const TOP = 0;
const WORLD = 1;
const PAGE = 200;

/** @typedef {{ serverId: string, instance: number, skip: number, skipValues: number }} View */

/** @type {View | undefined} */
let wanted;
/** @type {View | undefined} */
let shown;

find("#close-tree").onclick = close;

/** @param {string} serverId */
export async function browse(serverId, instance = WORLD) {
  await turnTo({ serverId, instance, skip: 0, skipValues: 0 });
  find("#tree").scrollIntoView({ block: "nearest" });
}

/** @param {View} view */
function turnTo(view) {
  wanted = view;
  return refreshTree();
}

export async function refreshTree() {
  const view = wanted;
  if (!view) return;
  try {
    /** @type {Browsed} */
    const browsed = await call("browse", view);
    if (wanted !== view) return;
    const skip = pageWithin(view.skip, browsed.path.at(-1)?.children ?? 0);
    const skipValues = pageWithin(view.skipValues, browsed.valueCount);
    if (skip === view.skip && skipValues === view.skipValues) show(view, browsed);
    else await turnTo({ ...view, skip, skipValues });
  } catch (error) {
    if (wanted !== view) return;
    notify(error);
    if (error instanceof Unanswered) return;
    if (view.instance === WORLD) close();
    else await browse(view.serverId);
  }
}

/**
 * Where a list that may have shrunk is to be shown from.
 * @param {number} skip
 * @param {number} count
 */
function pageWithin(skip, count) {
  return Math.min(skip, PAGE * Math.floor(Math.max(0, count - 1) / PAGE));
}

function close() {
  wanted = shown = undefined;
  find("#tree").hidden = true;
}

/**
 * @param {View} view
 * @param {Browsed} browsed
 */
function show(view, { path, children, values, valueCount }) {
  const { serverId, instance, skip, skipValues } = view;
  const [childList, valueList, self] = [find("#children"), find("#values"), path.at(-1)];
  const isOther = shown?.serverId !== serverId || shown.instance !== instance;
  if (isOther || shown?.skip !== skip) empty(childList);
  if (isOther || shown?.skipValues !== skipValues) empty(valueList);
  shown = view;
  find("#tree").hidden = false;
  find("#hiding").textContent = self?.hidden ?? "";
  sync(
    find("#path"),
    "step",
    [{ id: TOP, name: serverId }, ...path],
    (step) => step.id,
    (element, { id, name }) => {
      fill(element, { name });
      element.onclick = () => browse(serverId, id);
    },
  );
  sync(
    childList,
    "child",
    children,
    (child) => child.id,
    (element, { id, name, className, children, hidden }) => {
      const about = className + (children ? `, ${counted(children, "child", "children")}` : "");
      fill(element, { name, about, hidden });
      element.onclick = () => browse(serverId, id);
    },
  );
  sync(
    valueList,
    "value",
    values,
    ([name]) => name,
    (element, [name, value]) => fill(element, { name, value }),
  );
  showPager(find("#child-pages"), skip, self?.children ?? 0, (skip) => turnTo({ ...view, skip }));
  showPager(find("#value-pages"), skipValues, valueCount, (skipValues) => turnTo({ ...view, skipValues }));
}

/** @param {HTMLElement} list */
function empty(list) {
  list.replaceChildren();
  list.scrollTop = 0;
}

/**
 * @param {HTMLElement} pager
 * @param {number} skip
 * @param {number} count
 * @param {(skip: number) => unknown} turn
 */
function showPager(pager, skip, count, turn) {
  pager.hidden = skip === 0 && count <= PAGE;
  find("span", pager).textContent = `${Math.min(skip + 1, count)} to ${Math.min(skip + PAGE, count)} of ${count}`;
  pager.querySelectorAll("button").forEach((button, index) => {
    const to = skip + (index === 0 ? -PAGE : PAGE);
    button.disabled = index === 0 ? to < 0 : to >= count;
    button.onclick = () => turn(to);
  });
}

// One server's tree, an instance at a time.

/** @import { Browsed } from "./api.js" */
import { call } from "./api.js";
import { fill, find, notify, sync } from "./dom.js";
import { counted } from "./format.js";

/** Stands for the server itself, above its roots. */
const TOP = 0;
const WORLD = 1;

/** @type {{ serverId: string, instance: number, skip: number } | undefined} */
let place;

find("#close-tree").onclick = close;

/** @param {string} serverId */
export async function browse(serverId, instance = WORLD, skip = 0) {
  place = { serverId, instance, skip };
  await refreshTree();
  find("#tree").scrollIntoView({ block: "nearest" });
}

export async function refreshTree() {
  const asked = place;
  if (!asked) return;
  try {
    /** @type {Browsed} */
    const browsed = await call("browse", asked);
    if (place === asked) show(asked, browsed);
  } catch (error) {
    if (place !== asked) return;
    notify(error);
    if (asked.instance === WORLD) close();
    else await browse(asked.serverId);
  }
}

function close() {
  place = undefined;
  find("#tree").hidden = true;
}

/**
 * @param {NonNullable<typeof place>} asked
 * @param {Browsed} browsed
 */
function show({ serverId, instance, skip }, { path, children, values }) {
  find("#tree").hidden = false;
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
    find("#children"),
    "child",
    children,
    (child) => child.id,
    (element, child) => {
      fill(element, {
        name: child.name,
        about: child.className + (child.children ? `, ${counted(child.children, "child", "children")}` : ""),
      });
      element.onclick = () => browse(serverId, child.id);
    },
  );
  sync(
    find("#values"),
    "value",
    values,
    ([name]) => name,
    (element, [name, value]) => fill(element, { name, value }),
  );
  const [more, rest] = [find("#more-children"), (path.at(-1)?.children ?? 0) - skip - children.length];
  [more.hidden, more.textContent] = [rest <= 0, `Next, of ${rest} more`];
  more.onclick = () => browse(serverId, instance, skip + children.length);
}

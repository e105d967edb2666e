// Which way the player wants to run.

/** @import { Game } from "/outrigger.js" */
import { Vector3 } from "/outrigger.js";
import { pixelsPerMetre } from "./draw.js";

const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("canvas"));
/** @type {Set<string>} */
const held = new Set();
/** @type {PointerEvent | undefined} */
let pointer;

addEventListener("keydown", ({ code, target }) => target instanceof HTMLInputElement || held.add(code));
addEventListener("keyup", ({ code }) => held.delete(code));
addEventListener("blur", () => held.clear());
for (const ending of ["pointerup", "pointercancel", "blur"]) addEventListener(ending, () => (pointer = undefined));
canvas.addEventListener("pointerdown", (event) => (pointer = event));
canvas.addEventListener("pointermove", (event) => (pointer &&= event));

/** @param {Game} game */
export function direction(game) {
  const here = game.localPlayer.character?.get("position");
  if (pointer && here) {
    const scale = pixelsPerMetre(canvas);
    const x = (pointer.offsetX - canvas.clientWidth / 2) / scale - here.x;
    const z = (pointer.offsetY - canvas.clientHeight / 2) / scale - here.z;
    return Math.hypot(x, z) > 0.5 ? new Vector3(x, 0, z) : new Vector3(0, 0, 0);
  }
  const either = (/** @type {string[]} */ ...codes) => Number(codes.some((code) => held.has(code)));
  const x = either("ArrowRight", "KeyD") - either("ArrowLeft", "KeyA");
  return new Vector3(x, 0, either("ArrowDown", "KeyS") - either("ArrowUp", "KeyW"));
}

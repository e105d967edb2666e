// The wilds in a browser. `outrigger serve` and `dev` provide /outrigger.js.

/** @import { Game } from "/outrigger.js" */
import { Client, Player, Remote, Vector3 } from "/outrigger.js";
import { draw } from "./draw.js";

const [canvas, status] = [document.querySelector("canvas"), document.getElementById("status")];
if (!canvas || !status) throw new Error("the page is incomplete");

/** @type {Set<string>} */
const held = new Set();
/** @type {Map<string, Vector3>} */
const shouts = new Map();
const client = new Client({ gateway: location.origin, name: `walker-${Math.floor(Math.random() * 1e4)}` });

/** @param {Game} game */
function play(game) {
  const axis = (/** @type {string} */ up, /** @type {string} */ down) => Number(held.has(up)) - Number(held.has(down));
  const direction = () => new Vector3(axis("ArrowRight", "ArrowLeft"), 0, axis("ArrowDown", "ArrowUp"));
  const steering = setInterval(() => game.world.child("steer", Remote).fireServer(direction()), 1000 / game.tickRate);
  game.ended.connect(() => clearInterval(steering));
  game.world.child("heard", Remote).onClient.connect((player, at) => {
    if (!(player instanceof Player && at instanceof Vector3)) return;
    shouts.set(player.name, at);
    setTimeout(() => shouts.delete(player.name), 2000);
  });
}

addEventListener("keydown", ({ code, repeat }) => {
  held.add(code);
  const remote = { Space: "shout", KeyH: "goHome" }[code];
  if (remote && !repeat) client.game?.world.child(remote, Remote).fireServer();
});
addEventListener("keyup", ({ code }) => held.delete(code));
addEventListener("blur", () => held.clear());
addEventListener("pagehide", () => client.leave());

client.arrived.connect(play);
client.closed.connect((cause) => (status.textContent = cause?.message ?? "You have left."));
// `closed` tells of any failure.
client.connect().catch(() => undefined);

requestAnimationFrame(function frame() {
  if (client.status === "closed") return;
  const game = client.status === "playing" ? client.game : undefined;
  const picked = Number(game?.localPlayer.getAttribute("picked") ?? 0);
  status.textContent = game ? `${picked} picked, ${game.world.descendants().length} things in range` : "Connecting…";
  if (game) draw(canvas, game, shouts);
  requestAnimationFrame(frame);
});

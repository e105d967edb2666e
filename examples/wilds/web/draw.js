// Draws what is in range from above, around the player.

/** @import { Game, Vector3 } from "/outrigger.js" */

/** As `stream_radius` in game.toml. */
const SIGHT = 60;

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Game} game
 * @param {Map<string, Vector3>} shouts Where each recent call came from, by the caller's name.
 */
export function draw(canvas, game, shouts) {
  const body = game.localPlayer.character;
  if (!body) return;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const [middle, scale] = [game.interpolated(body).position, Math.min(canvas.width, canvas.height) / (2.3 * SIGHT)];
  pen.setTransform(scale, 0, 0, scale, canvas.width / 2, canvas.height / 2);
  Object.assign(pen, { font: "2.2px system-ui, sans-serif", textAlign: "center" });

  /**
   * What has a name is drawn at the edge if it is beyond it.
   * @type {(at: Vector3, radius: number, fillStyle: string, name?: string) => void}
   */
  const disc = (at, radius, fillStyle, name) => {
    const [x, z] = [at.x - middle.x, at.z - middle.z];
    const share = name ? Math.min(1, SIGHT / Math.hypot(x, z)) : 1;
    pen.fillStyle = fillStyle;
    pen.beginPath();
    pen.arc(x * share, z * share, radius, 0, 2 * Math.PI);
    pen.fill();
    if (name) pen.fillText(name, x * share, z * share - radius - 0.8, 30);
  };

  disc(middle, 1.1 * SIGHT, "#16261a");
  for (const part of game.world.descendants().filter((it) => it.className === "Part")) {
    const { r, g, b } = part.get("color");
    const name = part.name === "camp" ? "camp" : undefined;
    disc(game.interpolated(part).position, part.get("size").x / 2, `color(srgb ${r} ${g} ${b})`, name);
  }
  for (const { character, name } of game.players()) {
    if (character) disc(game.interpolated(character).position, 1, character === body ? "white" : "#8cf", name);
  }
  for (const [name, at] of shouts) disc(at, 4, "#ff8a", `${name} calls`);
}

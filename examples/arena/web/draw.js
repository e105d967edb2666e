// Draws the mirror from above.

/** @import { Game } from "/outrigger.js" */

/** As in shared/rules.luau, in metres. */
const RADIUS = 20;
const MARGIN = 2.5;

/** @param {string} name */
export function colorOf(name) {
  const hue = [...name].reduce((sum, letter) => (sum * 31 + 47 * (letter.codePointAt(0) ?? 0)) % 360, 0);
  return `hsl(${hue} 85% 72%)`;
}

/** @param {HTMLCanvasElement} canvas */
export function pixelsPerMetre(canvas) {
  return Math.min(canvas.clientWidth, canvas.clientHeight) / (2 * (RADIUS + MARGIN));
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Game} game
 */
export function draw(canvas, game) {
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const [pen, scale] = [/** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d")), pixelsPerMetre(canvas)];
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, canvas.width / 2, canvas.height / 2);

  /** @type {(at: { x: number, z: number }, radius: number, fill: string, edge?: string) => void} */
  const disc = ({ x, z }, radius, fill, edge = "transparent") => {
    Object.assign(pen, { fillStyle: fill, strokeStyle: edge, lineWidth: 2 });
    pen.beginPath();
    pen.arc(x * scale, z * scale, radius * scale, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  };

  disc({ x: 0, z: 0 }, RADIUS + 1, "#151c26", "#33425a");
  for (const ring of [1, 2, 3]) disc({ x: 0, z: 0 }, (ring * RADIUS) / 4, "transparent", "#1c2533");
  for (const coin of game.world.child("coins").children()) disc(coin.get("position"), 0.45, "#ffcc33", "#b8860b");
  for (const player of game.players()) {
    if (!player.character) continue;
    const at = game.interpolated(player.character).position;
    disc(at, 0.75, colorOf(player.name), player === game.localPlayer ? "white" : undefined);
    Object.assign(pen, { font: "13px system-ui, sans-serif", textAlign: "center" });
    pen.fillText(player.name, at.x * scale, (at.z - 0.75) * scale - 7, 160);
  }
}

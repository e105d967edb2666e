// The arena in a browser. `outrigger serve` and `dev` provide /outrigger.js.

/** @import { Game } from "/outrigger.js" */
import { Client, Remote } from "/outrigger.js";
import { showNotice, startChat } from "./chat.js";
import { draw } from "./draw.js";
import { direction } from "./input.js";
import { byId, element, nameTag } from "./text.js";

const MAX_SCORES = 8;

const enter = /** @type {HTMLFormElement} */ (byId("enter"));
const [main, canvas] = [document.querySelector("main"), document.querySelector("canvas")];
if (!main || !canvas) throw new Error("the page is incomplete");

let ownScore = 0;

/**
 * Shows the best, and the player's own wherever that ranks.
 * @param {Game} game
 */
function showScores(game) {
  const scores = game.world.child("scores");
  const rows = game
    .players()
    .map((player) => ({ player, score: Number(scores.find(player.playerId)?.get("value") ?? 0) }))
    .sort((a, b) => b.score - a.score)
    .flatMap(({ player, score }, rank) => {
      const isOwn = player === game.localPlayer;
      if (rank >= MAX_SCORES && !isOwn) return [];
      const row = element("li", element("span", `${rank + 1}. `, nameTag(player.name)), element("b", String(score)));
      row.classList.toggle("own", isOwn);
      if (isOwn) ownScore = score;
      return [row];
    });
  byId("scores").replaceChildren(...rows);
}

/**
 * Runs for each server that the player arrives at, as a client script would.
 * @param {Game} game
 */
function play(game) {
  const [steer, scoreBefore] = [game.world.child("steer", Remote), ownScore];
  const steering = setInterval(() => steer.fireServer(direction(game)), 1000 / game.tickRate);
  // The servers pass a score on, which takes a moment, and fails if none is left that knows it.
  const checking = setTimeout(() => {
    if (ownScore < scoreBefore) showNotice(`Your score of ${scoreBefore} was lost with its server.`);
  }, 2000);
  game.updated.connect(() => showScores(game));
  game.ended.connect(() => {
    clearInterval(steering);
    clearTimeout(checking);
    byId("scores").replaceChildren();
  });
}

enter.onsubmit = (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  const client = new Client({ gateway: location.origin, name: String(new FormData(enter).get("name")) });
  const unsent = startChat(client);
  let hasPlayed = false;
  ownScore = 0;
  client.arrived.connect(play);
  client.statusChanged.connect((status) => {
    const away = hasPlayed ? "The connection is lost. Reconnecting…" : "Connecting…";
    [enter.hidden, main.hidden] = [status !== "closed", status === "closed"];
    byId("status").textContent = status === "playing" ? `On server ${client.game?.serverId}` : away;
    main.classList.toggle("away", status !== "playing");
    hasPlayed ||= status === "playing";
  });
  client.closed.connect((cause) => {
    byId("problem").textContent = [cause?.message, ...unsent.map((line) => `Not sent: ${line}`)].join("\n");
  });
  // `closed` tells of any failure.
  client.connect().catch(() => undefined);

  window.onpagehide = () => client.leave();
  requestAnimationFrame(function frame() {
    if (client.game) draw(canvas, client.game);
    if (client.status !== "closed") requestAnimationFrame(frame);
  });
};

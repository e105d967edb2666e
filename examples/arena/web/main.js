// The arena in a browser. `outrigger serve` and `dev` provide /outrigger.js.

/** @import { Game } from "/outrigger.js" */
import { Client, Remote } from "/outrigger.js";
import { colorOf, draw } from "./draw.js";
import { direction } from "./input.js";

const MAX_SCORES = 8;
const MAX_LINES = 200;

const [enter, say] = document.querySelectorAll("form");
const [main, canvas] = [document.querySelector("main"), document.querySelector("canvas")];
if (!enter || !say || !main || !canvas) throw new Error("the page is incomplete");

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Players choose their own names and words, so those go in as text and never as HTML.
 * @param {string} tag
 * @param {(string | Node)[]} contents
 */
function element(tag, ...contents) {
  const made = document.createElement(tag);
  made.append(...contents);
  return made;
}

/** @param {string} name */
function nameTag(name) {
  const tag = element("bdi", name);
  tag.style.color = colorOf(name);
  return tag;
}

/** @param {(string | Node)[]} contents */
function showLine(...contents) {
  const chat = byId("chat");
  chat.append(element("div", ...contents));
  if (chat.childElementCount > MAX_LINES) chat.firstElementChild?.remove();
  chat.scrollTop = chat.scrollHeight;
}

/** @param {Game} game */
function showScores(game) {
  const scores = game.world.child("scores");
  const rows = game
    .players()
    .map(({ name, playerId }) => ({ name, score: Number(scores.find(playerId)?.get("value") ?? 0) }));
  const best = rows.sort((a, b) => b.score - a.score).slice(0, MAX_SCORES);
  byId("scores").replaceChildren(
    ...best.map(({ name, score }) => element("li", nameTag(name), element("b", String(score)))),
  );
}

/**
 * Runs for each server that the player arrives at, as a client script would.
 * @param {Game} game
 */
function play(game) {
  const steer = game.world.child("steer", Remote);
  const steering = setInterval(() => steer.fireServer(direction(game)), 1000 / game.tickRate);
  game.ended.connect(() => clearInterval(steering));
  game.updated.connect(() => showScores(game));
  game.chatted.connect((_, notice) => showLine(element("small", notice)));
  game.world.child("heard", Remote).onClient.connect((name, text, from) => {
    const where = from === game.serverId ? "" : element("small", `on ${String(from)}`);
    showLine(nameTag(String(name)), where, String(text));
  });
}

enter.onsubmit = (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  const client = new Client({ gateway: location.origin, name: String(new FormData(enter).get("name")) });
  client.arrived.connect(play);
  client.statusChanged.connect((status) => {
    [enter.hidden, main.hidden] = [status !== "closed", status === "closed"];
    byId("status").textContent = status === "playing" ? `On server ${client.game?.serverId}` : "Connecting…";
  });
  client.closed.connect((cause) => (byId("problem").textContent = cause?.message ?? ""));
  // `closed` tells of any failure.
  client.connect().catch(() => undefined);

  say.onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    client.game?.chat(String(new FormData(say).get("text")));
    if (client.game) say.reset();
  };
  window.onpagehide = () => client.leave();
  requestAnimationFrame(function frame() {
    if (client.game) draw(canvas, client.game);
    if (client.status !== "closed") requestAnimationFrame(frame);
  });
};

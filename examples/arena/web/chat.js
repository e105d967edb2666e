// The chat log, and the box that lines are typed in.

/** @import { Client } from "/outrigger.js" */
import { Remote } from "/outrigger.js";
import { byId, element, nameTag } from "./text.js";

const MAX_LINES = 200;
/** A server refuses chat that keeps coming faster than two lines a second. */
const LINE_INTERVAL = 600;

const log = byId("chat");
const form = /** @type {HTMLFormElement} */ (byId("say"));
const box = /** @type {HTMLInputElement} */ (form.querySelector("input"));

addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target !== document.body) return;
  event.preventDefault();
  box.focus();
});

/**
 * The log follows new lines, unless the player has scrolled back.
 * @param {(string | Node)[]} contents
 */
function showLine(...contents) {
  const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 5;
  log.append(element("div", ...contents));
  if (log.childElementCount > MAX_LINES) log.firstElementChild?.remove();
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

/** @param {string} text */
export function showNotice(text) {
  showLine(element("small", text));
}

/**
 * Gives the lines that are waiting for a server.
 * @param {Client} client
 */
export function startChat(client) {
  /** @type {string[]} */
  const waiting = [];
  let isResting = false;

  function sendNext() {
    if (isResting || !client.game) return;
    const line = waiting.shift();
    if (line === undefined) return;
    client.game.chat(line);
    isResting = true;
    setTimeout(() => {
      isResting = false;
      sendNext();
    }, LINE_INTERVAL);
  }

  client.arrived.connect((game) => {
    game.chatted.connect((_, notice) => showNotice(notice));
    game.world.child("heard", Remote).onClient.connect((name, text, from) => {
      const where = from === game.serverId ? "" : element("small", `on ${String(from)}`);
      showLine(nameTag(String(name)), where, String(text));
    });
    sendNext();
  });

  // A line that is surely lost is said again. One that may have arrived is not, or it might be said twice.
  client.undelivered.connect((messages) => {
    const later = waiting.splice(0);
    for (const message of messages) {
      if (message.kind !== "chat") continue;
      if (message.isLost) waiting.push(message.args[0]);
      else showNotice(`This may not have been sent: ${message.args[0]}`);
    }
    waiting.push(...later);
  });

  form.onsubmit = (event) => {
    event.preventDefault();
    waiting.push(box.value);
    sendNext();
    if (client.status !== "playing") showNotice(`Waiting to send: ${box.value}`);
    form.reset();
    // The keys steer again.
    box.blur();
  };
  return waiting;
}

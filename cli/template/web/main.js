// The game in a browser. `outrigger serve` and `dev` provide /outrigger.js.

import { Client, Remote } from "/outrigger.js";

const [heading, button, news, problem] = [
  document.querySelector("h1"),
  document.querySelector("button"),
  document.querySelector("p"),
  document.querySelector("pre"),
];
if (!heading || !button || !news || !problem) throw new Error("the page is incomplete");

const STATUS = { joining: "Connecting…", resuming: "Reconnecting…", closed: "Disconnected" };

const client = new Client({ gateway: location.origin, name: `guest ${Math.floor(Math.random() * 10000)}` });

const show = () => {
  const rings = String(client.game?.world.find("rings")?.get("value") ?? "none");
  heading.textContent = client.status === "playing" ? `Rings: ${rings}` : STATUS[client.status];
  button.disabled = client.status !== "playing";
};

// This runs again after each reload, and on each server that the player is moved to.
client.arrived.connect((game) => {
  problem.textContent = "";
  // Under `outrigger dev`, the page hears of the server's errors.
  game.scriptError.connect((message) => (problem.textContent = `The server's script has failed:\n${message}`));
  game.chatted.connect((_, text) => (news.textContent = text));
  game.updated.connect(show);
  button.onclick = () => game.world.child("ring", Remote).fireServer();
});
client.statusChanged.connect(show);
// A server whose script has failed to start lets nobody in.
setTimeout(() => {
  if (client.status === "joining") problem.textContent ||= "No server has let you in. Its log says why.";
}, 3000);
client.undelivered.connect(() => (news.textContent = "Your last ring may not have been heard."));
client.closed.connect((cause) => (problem.textContent = cause?.message ?? ""));

// `closed` tells of any failure.
client.connect().catch(() => undefined);

// The game in a browser. `outrigger serve` and `dev` provide /outrigger.js.

import { Client, Remote } from "/outrigger.js";

const [heading, button, news] = [
  document.querySelector("h1"),
  document.querySelector("button"),
  document.querySelector("p"),
];
if (!heading || !button || !news) throw new Error("the page is incomplete");

const client = new Client({ gateway: location.origin, name: `guest ${Math.floor(Math.random() * 10000)}` });

// This runs again after each reload, and on each server that the player is moved to.
client.arrived.connect((game) => {
  const rings = game.world.child("rings");
  const showRings = () => (heading.textContent = `Rings: ${String(rings.get("value"))}`);
  showRings();
  rings.changed.connect(showRings);
  game.chatted.connect((_, text) => (news.textContent = text));
  button.onclick = () => game.world.child("ring", Remote).fireServer();
});
client.closed.connect((cause) => (heading.textContent = cause?.message ?? "Goodbye"));

await client.connect();

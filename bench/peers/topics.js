// One node of the topic workloads, on Colyseus's RedisPresence or on NATS. Its argument is the
// settings, as JSON. `game/server/topics.luau` does the same work.

import { setTimeout as sleep } from "node:timers/promises";
import { RedisPresence } from "@colyseus/redis-presence";
import { connect, JSONCodec } from "nats";

const settings = JSON.parse(process.argv[2]);
const PADDING = "x".repeat(60);

const latest = new Map();
const missing = new Set();
let heard = 0;
let duplicated = 0;
let reordered = 0;

function hear({ from, number }) {
  const last = latest.get(from) ?? 0;
  if (number > last) {
    for (let skipped = last + 1; skipped < number; skipped++) {
      missing.add(`${from} ${skipped}`);
    }
    latest.set(from, number);
    heard++;
  } else if (missing.delete(`${from} ${number}`)) {
    heard++;
    reordered++;
  } else {
    duplicated++;
  }
}

async function overRedis() {
  const presence = new RedisPresence({ host: "127.0.0.1", port: settings.port });
  await presence.subscribe("topic", hear);
  return (message) => presence.publish("topic", message).catch(() => {});
}

async function overNats() {
  const nats = await connect({ servers: `127.0.0.1:${settings.port}` });
  const codec = JSONCodec();
  nats.subscribe("topic", { callback: (_, message) => hear(codec.decode(message.data)) });
  return (message) => nats.publish("topic", codec.encode(message));
}

const publish = await (settings.over === "nats" ? overNats() : overRedis());
const from = String(process.pid).padStart(14, "0");
let published = 0;
for (let burst = 1; published < settings.total; burst++) {
  await sleep(Math.max(0, settings.start * 1000 + burst * 50 - Date.now()));
  while (published < Math.min(settings.total, (burst * settings.perSecond) / 20)) {
    publish({ from, number: ++published, padding: PADDING });
  }
}
for (let waited = 0; waited < 10_000 && heard < settings.total * settings.nodes; waited += 50) {
  await sleep(50);
}
console.log("done", heard, duplicated, reordered);

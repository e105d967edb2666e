// One node of the round trip over NATS. Its argument is the settings, as JSON.
// `game/server/ping.luau` does the same work.

import { setTimeout as sleep } from "node:timers/promises";
import { connect, JSONCodec } from "nats";

const settings = JSON.parse(process.argv[2]);
const nats = await connect({ servers: `127.0.0.1:${settings.port}` });
const codec = JSONCodec();
const publish = (topic, message) => nats.publish(topic, codec.encode(message));
const subscribe = (topic, hear) =>
  nats.subscribe(topic, { callback: (_, message) => hear(codec.decode(message.data)) });

const other = new Promise((resolve) => subscribe("hello", (id) => id !== process.pid && resolve(id)));
await sleep(settings.start * 1000 - Date.now());
publish("hello", process.pid);

if ((await other) < process.pid) {
  subscribe("ping", (number) => publish("pong", number));
  console.log("done 0 0");
} else {
  const times = [];
  let asked = 0;
  subscribe("pong", () => times.push(performance.now() - asked));
  await sleep(200);
  for (let number = 1; number <= settings.total; number++) {
    asked = performance.now();
    publish("ping", number);
    await sleep(50);
  }
  times.sort((a, b) => a - b);
  console.log(`done ${times[times.length >> 1]} ${times[Math.floor(times.length * 0.99)]}`);
}

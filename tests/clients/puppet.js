// Starts a client's puppet, gives it orders, and keeps what it tells.

import { once } from "node:events";
import net from "node:net";
import { createInterface } from "node:readline";
import { start, until } from "../web/harness.js";

export async function startPuppet(t, [program, ...flags]) {
  const [server, told] = [net.createServer({ noDelay: true }), {}];
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { child, output } = start(t, program, [...flags, String(server.address().port)], process.env);
  let socket;
  server.once("connection", (it) => (socket = it.on("error", () => {})));
  t.after(() => server.close(socket?.destroy()));
  const awaiting = (what, get) =>
    until(what, () => {
      if (child.exitCode !== null || /SCRIPT ERROR/.test(output())) throw new Error(`the puppet failed: ${output()}`);
      return get();
    });
  await awaiting("the puppet", () => socket);
  createInterface({ input: socket })
    .on("error", () => {})
    .on("line", (line) => {
      const [what, details] = JSON.parse(line);
      (told[what] ??= []).push(details);
    });
  const next = async (what) => (await awaiting(`"${what}"`, () => told[what]?.length)) && told[what].shift();
  return {
    next,
    untaken: (what) => told[what] ?? [],
    ask(order) {
      socket.write(`${JSON.stringify(order)}\n`);
      return next("reply");
    },
  };
}

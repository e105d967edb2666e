// The TypeScript client under Node, as `npm pack` makes it and installed outside the checkout.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import net from "node:net";
import { join, resolve } from "node:path";
import { Transform } from "node:stream";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { dev, proxy as relay, scratch, until } from "./harness.js";

const project = scratch({ after });
const npm = (cwd, ...args) => execFileSync("npm", ["--silent", ...args], { cwd, encoding: "utf8" });
const archive = npm("client/typescript", "pack", "--ignore-scripts", "--pack-destination", project).trim();
writeFileSync(join(project, "package.json"), '{ "type": "module" }');
npm(project, "install", "--prefer-offline", "--no-audit", `./${archive}`);
writeFileSync(join(project, "sdk.js"), 'export * from "outrigger-client";');
const sdk = await import(pathToFileURL(join(project, "sdk.js")));
const { Client, Vector3 } = sdk;

async function play(t, gateway, name = "ann") {
  const client = new Client({ gateway, name });
  t.after(() => client.leave());
  const game = await client.connect();
  const run = (code) => client.game.world.child("run").invokeServer(code);
  return { client, game, world: game.world, run };
}

async function start(t) {
  const fleet = await dev(t, "tests/games/echo", "--nodes=1");
  return { fleet, ...(await play(t, fleet.url)) };
}

function record(signal, pick = (...args) => args) {
  const heard = [];
  signal.connect((...args) => heard.push(pick(...args)));
  return heard;
}

test("the bundle that the binary serves is made from this source", () => {
  const fresh = npm("client/typescript", "run", "bundle");
  assert.ok(fresh === readFileSync("client/typescript/outrigger.js", "utf8"), "run `npm run bundle`");
});

test("the manual's example compiles against the package's types, and a wrong argument does not", () => {
  const compiles = (source) => {
    writeFileSync(join(project, "main.ts"), source);
    const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "main.ts"];
    execFileSync(resolve("node_modules/.bin/tsc"), flags, { cwd: project });
  };
  const example = readFileSync("docs/browser.md", "utf8").match(/```ts\n(.*?)```/s)[1];
  compiles(example);
  assert.throws(() => compiles(example.replace("new Vector3(1, 0, 0)", "'east'")));
});

test("the mirror follows the tree, and tells of each change", async (t) => {
  const { world, run } = await start(t);
  const added = record(world.childAdded, (child) => child.name);
  await run(`local dock = world:add("Folder", { name = "dock" })
    dock:add("Part", { name = "crate", position = vec3(1, 2, 3) }):setAttribute("cargo", { "tea" })
    dock:add("ObjectValue", { name = "pointer", value = world:add("Folder", { name = "vault" }) })`);
  const dock = await world.waitForChild("dock");
  const [crate, pointer] = dock.children();
  assert.deepEqual(added, ["Script", "dock", "vault"]);
  assert.deepEqual([crate.get("position"), crate.get("size")], [new Vector3(1, 2, 3), new Vector3(1, 1, 1)]);
  assert.deepEqual([crate.getAttributes(), pointer.get("value").name], [{ cargo: ["tea"] }, "vault"]);

  const events = [crate.changed, crate.attributeChanged, dock.childRemoved].map((signal) => record(signal));
  await run(`local crate = world.dock.crate
    crate.name = "box"; crate:setAttribute("cargo", nil); crate.parent = world; world.vault:setVisibleTo({})`);
  assert.equal(await world.waitForChild("box"), crate);
  assert.deepEqual(events, [[["name"]], [["cargo"]], [[crate]]]);
  assert.deepEqual([crate.getAttributes(), pointer.get("value"), world.find("vault")], [{}, undefined, undefined]);

  const gone = record(pointer.destroying, () => pointer.parent.name);
  await run("world.dock:destroy()");
  assert.equal(await dock.waitForChild("anything"), undefined);
  assert.deepEqual([gone, pointer.destroyed], [["dock"], true]);
});

test("a world too large for one frame arrives whole", async (t) => {
  const { fleet, world, run } = await start(t);
  await run(`local big = world:add("Folder", { name = "big" })
    for i = 1, 100 do big:add("StringValue", { name = tostring(i), value = string.rep("x", 60000) }) end`);
  await world.waitForChild("big");
  const values = (await play(t, fleet.url, "bob")).world.child("big").children();
  assert.deepEqual(
    values.map((it) => [it.name, it.get("value").length]),
    Array.from({ length: 100 }, (_, i) => [`${i + 1}`, 60000]),
  );
});

test("every kind of value crosses both ways", async (t) => {
  const { game, world } = await start(t);
  const values = [
    ...[true, -0.1, "é\0😀", new Uint8Array([0, 255]), new sdk.Vector2(1, 2), new Vector3(1, 2, 3)],
    ...[new sdk.Vector4(1, 2, 3, 4), new sdk.Quat(), new sdk.CFrame(new Vector3(1, 0, 0)), new sdk.Color(1, 0, 0.5)],
    ...[
      new sdk.UDim2(1, 2, 3, 4),
      world.child("echo"),
      game.localPlayer,
      [[]],
      JSON.parse('{ "__proto__": { "a": 1 } }'),
    ],
  ];
  const [echoed, kinds] = await world.child("echo").invokeServer(values);
  assert.deepEqual(echoed, values);
  assert.ok(echoed[11] === values[11] && echoed[12] === values[12]);
  const names =
    "boolean number string buffer Vector2 Vector3 Vector4 Quat CFrame Color UDim2 Instance Player table table";
  assert.equal(kinds.join(" "), names);
});

test("what a server would refuse is an error where it is sent", async (t) => {
  const { game, world } = await start(t);
  const nest = (levels) => (levels ? [nest(levels - 1)] : 1);
  assert.throws(() => world.child("count").fireServer("1"), /argument 1 must be number, got string/);
  assert.throws(() => world.child("count").fireServer(1, "a", 2), /argument 3 must be nil/);
  assert.throws(() => game.net.send("ping", { at: new Vector3(1e39, 0, 0) }), /argument 1.at: NaN and infinity/);
  assert.throws(() => game.net.send("ping", [1, null]), /cannot hold null/);
  assert.throws(() => game.net.send("ping", new Date()), /a Date cannot be sent/);
  assert.throws(() => game.net.send("ping", "x".repeat(33_000)), /32 KB/);
  assert.throws(() => game.chat("x".repeat(1025)), /too long/);
  const echo = (list) => world.child("echo").invokeServer(list);
  await Promise.all([echo(nest(8)), assert.rejects(echo(nest(9)), /8 levels/)]);
  game.net.send("ping", Array(255).fill(1));
  assert.equal((await game.net.event("pong").wait())[0].length, 255);
  assert.throws(() => game.net.send("ping", Array(256).fill(1)), /too many values/);
});

test("64 messages wait for a remote's first handler, and the rest are counted", async (t) => {
  const { world, run } = await start(t);
  await run("for n = 1, 70 do world.count:fireClient(player, n) end");
  const count = world.child("count");
  await until("the drops", () => count.dropped === 6);
  const heard = record(count.onClient, (number) => number);
  await until("the messages", () => heard.length === 64);
  assert.deepEqual([heard[0], heard[63]], [1, 64]);
});

test("calls are answered or fail, in both directions", async (t) => {
  const { game, world, run } = await start(t);
  await assert.rejects(world.child("fail").invokeServer(), { message: "no luck" });
  const ask = async (number) => {
    const heard = game.net.event("result").wait();
    await run(`Net.SendToPlayer(player, "result", pcall(world.ask.invokeClient, world.ask, player, ${number}))`);
    return heard;
  };
  assert.deepEqual(await ask(1), [false, "nothing is assigned to onClientInvoke"]);
  world.child("ask").onClientInvoke = async (number) => (number ? [number * 2] : assert.fail("not zero"));
  assert.deepEqual(
    [await ask(21), await ask(0)],
    [
      [true, 42],
      [false, "not zero"],
    ],
  );
  await run("world.fail.timeout = 0.1; world.fail.onServerInvoke = function() task.wait(600) end");
  await until("the timeout", () => world.child("fail").get("timeout") < 1);
  await assert.rejects(world.child("fail").invokeServer(), /timed out/);
});

test("players, chat and Net events are heard, those of the first tick too", async (t) => {
  const { fleet, game } = await start(t);
  assert.equal((await game.net.event("greeting").wait())[0], "main");
  const [joined, left] = [game.playerJoined, game.playerLeft].map((signal) => record(signal, (it) => it.playerId));
  const bob = await play(t, fleet.url, "bob");
  bob.game.chat("bye");
  const chat = record(game.chatted, (_, text) => text);
  bob.client.leave();
  await until("bob to leave", () => left.length);
  assert.deepEqual([joined, chat, left, game.players()], [["bob"], ["bye"], ["bob"], [game.localPlayer]]);
  assert.deepEqual(
    (await sdk.listServers(fleet.url)).map((it) => it.serverId),
    [game.serverId],
  );
});

test("a burst crosses once and in order, through cut connections", async (t) => {
  const [fleet, sockets] = [await dev(t, "tests/games/echo", "--nodes=1"), []];
  const proxy = net.createServer((near) => {
    const far = net.connect(new URL(fleet.url).port, "127.0.0.1");
    sockets.push(...[near, far].map((socket) => socket.on("error", () => {})));
    near.pipe(far).pipe(near);
  });
  const cut = () => sockets.splice(0).forEach((socket) => socket.destroy());
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const { client, game, world } = await play(t, `127.0.0.1:${proxy.address().port}`);
  t.after(() => proxy.close(cut()));
  const [statuses, heard] = [record(client.statusChanged, String), record(world.child("count").onClient, Number)];
  const numbers = [...Array(150).keys()];
  for (const part of [0, 50, 100]) {
    for (const number of numbers.slice(part, part + 50)) world.child("count").fireServer(number);
    await until("some to come back", () => heard.length > part);
    cut();
    await client.statusChanged.wait();
  }
  await until("all to come back", () => heard.length >= 150 && client.status === "playing");
  assert.deepEqual([heard, statuses], [numbers, ["resuming", "playing", "resuming", "playing", "resuming", "playing"]]);
  assert.equal(client.game, game);
});

test("the game is told which reliable messages may not have arrived, and which surely have not", async (t) => {
  const fleet = await dev(t, "tests/games/echo", "--nodes=1");
  const way = await relay(t, [fleet.url]);
  const { client, game, world, run } = await play(t, way.url);
  const told = record(client.undelivered, (messages) => messages);
  await run(`Net.AddEvent("bye", function() Net.Sender():kick() end)`);
  game.chat("confirmed");
  game.net.send("bye");
  world.child("count").fireServer(1);
  game.chat("after the kick");
  await client.closed.wait();
  const lost = [
    { kind: "remote", name: "world.count", args: [1] },
    { kind: "chat", args: ["after the kick"] },
  ];
  assert.deepEqual(told, [lost.map((it) => ({ ...it, isLost: true }))]);

  const again = await play(t, way.url);
  const later = record(again.client.undelivered, (messages) => messages.map((it) => [it.args[0], it.isLost]));
  again.game.chat("confirmed");
  await again.game.chatted.wait();
  // The receipt comes with the tick.
  await again.run("");
  way.hold();
  again.game.chat("in doubt");
  way.cut();
  await again.client.statusChanged.wait();
  again.game.chat("never sent");
  again.client.leave();
  await again.client.closed.wait();
  assert.deepEqual(later, [
    [
      ["in doubt", false],
      ["never sent", true],
    ],
  ]);
});

test("the largest value gets through 256 kbit/s", async (t) => {
  const { fleet, run } = await start(t);
  await run(`world:add("StringValue", { name = "large", value = string.rep("x", 1000000) })`);
  const sockets = [];
  const proxy = net.createServer((near) => {
    const far = net.connect(new URL(fleet.url).port, "127.0.0.1");
    sockets.push(...[near, far].map((socket) => socket.on("error", () => {})));
    const slow = new Transform({ transform: (bytes, _, done) => setTimeout(done, bytes.length / 32, null, bytes) });
    near.pipe(far).pipe(slow).pipe(near);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close(sockets.forEach((socket) => socket.destroy())));
  const { world } = await play(t, `127.0.0.1:${proxy.address().port}`, "bob");
  assert.equal(world.child("large").get("value").length, 1_000_000);
});

test("the client follows a transfer, and then a reload", async (t) => {
  const { fleet, client, game, run } = await start(t);
  const moved = client.arrived.wait();
  await run(`task.wait(); game.fleet:transfer(player, { serverId = game.fleet:reserve("match"), data = 7 })`);
  const [match] = await moved;
  assert.deepEqual([await match.net.event("greeting").wait(), game.world.destroyed], [["match", 7], true]);

  const [reloaded, statuses] = [client.arrived.wait(), record(client.statusChanged)];
  appendFileSync(join(fleet.game, "server/main.luau"), `world:add("Folder", { name = "new" })`);
  const [fresh] = await reloaded;
  assert.deepEqual([fresh.serverId, fresh.world.child("new").name, statuses], [match.serverId, "new", []]);
  assert.deepEqual((await fresh.world.child("echo").invokeServer([1]))[0], [1]);
});

test("a game that has ended refuses to send", async (t) => {
  const { client, game } = await start(t);
  client.leave();
  await until("the end", () => client.status === "closed");
  assert.throws(() => game.chat("hello"), /has left this server/);
});

test("a refusal and a kick each say why", async (t) => {
  const { fleet, client, run } = await start(t);
  await assert.rejects(new Client({ gateway: fleet.url, token: "nonsense" }).connect(), { code: "UNAUTHENTICATED" });
  await assert.rejects(new Client({ gateway: fleet.url, name: "bob", place: "x" }).connect(), { code: "NOT_FOUND" });
  const closed = client.closed.wait();
  await run(`player:kick("enough")`).catch(() => {});
  const [{ code, message }] = await closed;
  assert.deepEqual([code, message, client.status], ["KICKED", "enough", "closed"]);
});

test("a streamed place's poses, ranges, attributes and larger messages arrive", async (t) => {
  const folder = scratch(t);
  cpSync("tests/games/echo", folder, { recursive: true });
  writeFileSync(join(folder, "game.toml"), "stream_radius = 500\nposition_precision = 0.01");
  const { game, world, run } = await play(t, (await dev(t, folder, "--nodes=1")).url);
  await run(`world:add("Part", { name = "cart", position = vec3(1.004, 2, -3) })`);
  const cart = await world.waitForChild("cart");
  const [turn, tilt] = [
    [0, -0.6, 0, 0.8],
    [0.5, -0.7, 0.1, 0.5],
  ];
  for (const [position, rotation] of [
    [[0.25, 2, -2.5], turn],
    [[-300.126, 40, 7], tilt],
    [
      [-300.5, 40, 7.33],
      [1, 2, 3, 4],
    ],
  ]) {
    const moved = cart.changed.wait();
    await run(`world.cart.position, world.cart.rotation = vec3(${position}), quat(${rotation})`);
    await moved;
    const [at, facing] = [cart.get("position"), cart.get("rotation")].map(Object.values);
    assert.deepEqual(
      at,
      position.map((it) => Math.fround(Math.round(it * 100) * 0.01)),
    );
    assert.ok(
      [1, -1].some((sign) => facing.every((it, index) => Math.abs(it - sign * rotation[index]) < 0.002)),
      facing,
    );
  }
  const gone = cart.destroying.wait();
  await run(`player.focus = vec3(900, 0, 0); player:setAttribute("team", "red"); world.echo.maxValues = 999`);
  await gone;
  assert.deepEqual([cart.outOfRange, game.localPlayer.getAttribute("team")], [true, "red"]);
  assert.equal((await world.child("echo").invokeServer(Array(400).fill(1)))[0].length, 400);
  await assert.rejects(world.child("echo").invokeServer(Array(999).fill(1)), /the limit is 999/);
  assert.ok(Math.abs(game.serverTime() - Date.now() / 1000) < 5);
});

test("a walk at ten ticks a second is drawn smoothly under jitter, and a jump at once", (t) => {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const lists = { added: [], moved: [], poses: [], removed: [], outOfRange: [], messages: [] };
  const column = (name, values) => ({ name, instances: [9], numbers: [], vec3s: [], quats: [], values: [], ...values });
  const update = (tick) => ({
    ...lists,
    timeMs: 100 * (tick + 1),
    columns: [
      column("position", { vec3s: [tick / 2 + (tick < 150 ? 0 : 100), 0, 0] }),
      column("rotation", { quats: [0, 0, 0, 1] }),
      column("markedJumps", { numbers: [Number(tick >= 150)] }),
    ],
  });
  const added = [{ id: 9, parent: 1, className: "Part", name: "cart" }];
  const game = new sdk.Game({ tickRate: 10, classes: [] }, { ...update(0), added }, () => {});
  const drawn = [];
  for (let tick = 1; now < 20_000; now += 10) {
    while (100 * tick + ((tick * tick * 37) % 151) <= now) game.take(update(tick++));
    drawn.push(game.interpolated(game.world.child("cart")).position.x);
  }
  const odd = drawn
    .map((x, frame) => 100 * (x - drawn[frame - 1]))
    .filter((it, frame) => frame > 300 && Math.abs(it - 5) > 0.6);
  // It stands for the one tick ahead of the jump.
  assert.ok(odd.length <= 13 && odd.filter((it) => it > 5).length === 1, odd.join(" "));
});

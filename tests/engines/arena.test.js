// The arena in real Godot and in a .NET program, each beside a browser player on another server.

import assert from "node:assert/strict";
import { test } from "node:test";
import { dev, start, until } from "../web/harness.js";
import { enter, sees } from "../web/pages.js";

const { GODOT, GODOT_PROJECT, CSHARP_BUILD, DISPLAY, SCREENSHOTS } = process.env;

function godot(t, { url }, path) {
  const screen = DISPLAY && SCREENSHOTS ? ["--audio-driver", "Dummy"] : ["--headless"];
  const flags = [...screen, "--max-fps", "60", "--path", GODOT_PROJECT, "--script", "player.gd", "--", url, path];
  return start(t, GODOT, flags, process.env);
}

test("a player in Godot runs, and chats with one in a browser", async (t) => {
  const fleet = await dev(t, "examples/arena", "--bots=6");
  await fleet.line(/(?:(bot-\d) joined.*){6}/s);
  const ann = await enter(t, fleet, "ann");
  const { line, output } = godot(t, fleet, "arena/arena.tscn");
  assert.notEqual(await line(/has run east on (\S+)\./), ann.server);
  await sees(ann.page, "#chat div", "hello from Godot");
  await ann.say("hello from a browser");
  assert.equal(await line(/shows (.*)\./), `ann (on ${ann.server}): hello from a browser`);
  assert.doesNotMatch(output(), /SCRIPT ERROR/);
});

test("the manual's script for Godot moves its player", async (t) => {
  const { line, output } = godot(t, await dev(t, "examples/arena"), "manual.gd");
  await line(/has run (east)/);
  assert.doesNotMatch(output(), /ERROR/);
});

test("the .NET program collects coins, and chats with a player in a browser", async (t) => {
  const fleet = await dev(t, "examples/arena");
  const ann = await enter(t, fleet, "ann");
  const { child, line } = start(t, "dotnet", [`${CSHARP_BUILD}/Arena/debug/Arena.dll`, fleet.url], process.env);
  assert.notEqual(await line(/On server (\S+)\n/), ann.server);
  child.stdin.write("hello from .NET\n");
  await sees(ann.page, "#chat div", "hello from .NET");
  await ann.say("hello back");
  await line(/ann: (hello back)/);
  await line(/Score: ([2-9])/);
});

test("the Godot client joins and leaves at any moment, and leaks nothing when the program ends", async (t) => {
  const flags = ["--headless", "--path", GODOT_PROJECT, "--script", "lifetimes.gd", "--"];
  const { child, output } = start(t, GODOT, [...flags, (await dev(t, "examples/arena")).url], process.env);
  await until("the end", () => child.exitCode !== null || output().includes("ERROR"));
  assert.match(output(), /is sound/);
  assert.doesNotMatch(output(), /ERROR|leaked/);
});

// The example and a new game, in Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { OUTRIGGER, dev, fleetCommand, proxy, scratch, serve, until } from "./harness.js";
import { MARKUP, PHONE, enter, open, sees, shoot } from "./pages.js";

test("two tabs on different servers chat, and a player runs and outlasts a reload", async (t) => {
  const fleet = await dev(t, "examples/arena");
  const [ann, eve] = [await enter(t, fleet, "ann"), await enter(t, fleet, MARKUP)];
  assert.notEqual(ann.server, eve.server);
  await ann.say("anyone there?");
  await sees(eve.page, "#chat div", `annon ${ann.server}anyone there?`);
  await eve.say(MARKUP);
  await sees(ann.page, "#chat div", `${MARKUP}on ${eve.server}${MARKUP}`);
  await sees(eve.page, "#scores li", MARKUP);

  appendFileSync(
    join(fleet.game, "server/main.luau"),
    `game.players.spawned:connect(function(player, body)
      repeat body.changed:wait() until body.position.x > 3
      Chat.Broadcast(player.name .. " ran east")
    end)`,
  );
  await ann.page.locator("canvas").click({ position: { x: 470, y: 400 } });
  await ann.page.keyboard.down("ArrowRight");
  await sees(ann.page, "#chat div", "ann ran east");
  await sees(ann.page, "#status", ann.server);
});

test("a new game's page plays, and shows a failed script and a lost server", async (t) => {
  const game = scratch(t);
  execFileSync(OUTRIGGER, ["new", game]);
  const fleet = await dev(t, game);
  const page = await open(t, fleet.url);
  await sees(page, "h1", "Rings: 0");
  await page.getByRole("button").click();
  await sees(page, "h1", "Rings: 1");

  const script = join(fleet.game, "server/main.luau");
  const working = readFileSync(script, "utf8");
  writeFileSync(script, 'error("a slip")');
  await sees(page, "pre", "server/main.luau:1: a slip");
  await sees(await open(t, fleet.url), "pre", /No server has let you in|a slip/);
  writeFileSync(script, working);
  await sees(page, "h1", "Rings: 0");
  assert.equal(await page.locator("pre").textContent(), "");
  fleet.child.kill("SIGKILL");
  await sees(page, "h1", "Reconnecting");
  assert.ok(await page.getByRole("button").isDisabled());
});

/** Has the arena's servers do what is published on the topic `do`. */
const REMOTE_CONTROL = `
  game.players.joined:connect(function(player)
    task.wait()
    require("./scores").of(player).value += if player.name:find("bot") then 500 else 0
  end)
  messaging:subscribe("do", function(what)
    local ann
    for _, player in game.players:list() do
      ann = if player.name == "ann" then player else ann
    end
    if ann and what == "score" then
      require("./scores").of(ann).value += 100
    elseif ann and what == "move" then
      game.fleet:transfer({ ann }, {})
    elseif what == "flood" then
      for n = 1, 40 do Chat.Broadcast(\`notice {n}\`) end
    end
  end)`;

async function arena(run, t, ...flags) {
  const folder = scratch(t);
  cpSync("examples/arena", folder, { recursive: true });
  appendFileSync(join(folder, "server/main.luau"), REMOTE_CONTROL);
  const fleet = await run(t, folder, ...flags);
  return { ...fleet, order: (what) => fleetCommand(fleet.admin, "publish", "do", JSON.stringify(what)) };
}

test("on a phone the chat can be read and scrolled back, the own score shows, and a cancelled touch stops", async (t) => {
  const fleet = await arena(dev, t, "--nodes=1", "--bots=9");
  await fleet.line(/(bot-9) joined/);
  const { page } = await enter(t, fleet, "ann", PHONE);
  await sees(page, "#scores .own", "10. ann");
  assert.ok((await page.locator("#chat").boundingBox()).height > 100);
  const box = await page.getByLabel("Chat").boundingBox();
  assert.ok(box.y + box.height <= PHONE.viewport.height);
  await fleet.order("flood");
  await sees(page, "#chat div", "notice 40");
  await shoot(page, "arena-phone");
  await page.locator("#chat").evaluate((log) => (log.scrollTop = 0));
  await fleet.order("flood");
  await page.locator("#chat div", { hasText: "notice 40" }).nth(1).waitFor();
  assert.equal(await page.locator("#chat").evaluate((log) => log.scrollTop), 0);

  const touch = { bubbles: true, clientX: 380, clientY: 150 };
  await page.locator("canvas").dispatchEvent("pointerdown", touch);
  const direction = () =>
    page.evaluate(async () => {
      const here = { localPlayer: { character: { get: () => ({ x: 0, z: 0 }) } } };
      return (await import("/input.js")).direction(here).x;
    });
  assert.ok((await direction()) > 0);
  await page.locator("canvas").dispatchEvent("pointercancel", touch);
  assert.equal(await direction(), 0);
});

test("a guest's line and score outlast a move and a long cut, and the keys work after a line", async (t) => {
  const fleet = await arena(serve, t, "--nodes=2");
  const way = await proxy(t, [fleet.url]);
  const [ann, bob] = [await enter(t, way, "ann"), await enter(t, fleet, "bob")];
  await fleet.order("score");
  const hasScore = () => sees(ann.page, "#scores .own b", /^1\d\d$/);
  await hasScore();
  await ann.say("first");
  assert.equal(await ann.page.evaluate(() => document.activeElement.tagName), "BODY");

  // The page has not heard of the move when the line is typed.
  way.hold();
  await fleet.order("move");
  await fleet.line(/(has left) player="guest:\w+" reason="transferred"/);
  await ann.say("while moving");
  way.release();
  await sees(bob.page, "#chat div", "while moving");
  await sees(ann.page, "#status", bob.server);
  await hasScore();

  way.cut();
  await sees(ann.page, "#status", "The connection is lost");
  await ann.say("while cut off");
  await fleet.line(/(has left) player="guest:\w+" reason="dropped"/);
  await until("the old scores to go", async () => (await ann.page.locator("#scores li").count()) === 0);
  way.mend();
  await sees(bob.page, "#chat div", "while cut off");
  await hasScore();
  await sleep(500);
  assert.equal(await bob.page.locator("#chat div", { hasText: "while " }).count(), 2);
});

test("with the server down, the arena says so and blames no flag", async (t) => {
  const fleet = await dev(t, "examples/arena");
  const page = await open(t, fleet.url);
  await page.clock.install();
  fleet.child.kill("SIGKILL");
  await page.getByLabel("Your name").fill("ann");
  await page.keyboard.press("Enter");
  await page.clock.fastForward(20_000);
  await sees(page, "#problem", /^cannot reach http:[\d/.:]+$/);
});

test("on an HTTPS page a bare host is HTTPS, in a browser without the newest functions", async (t) => {
  const [fleet, page, asked] = [await dev(t, "examples/arena"), await open(t, "about:blank"), []];
  await page.addInitScript(() => {
    delete AbortSignal.any;
    delete AbortSignal.timeout;
    delete Array.prototype.toReversed;
  });
  // The browser's requests are answered here, from the gateway's plain port.
  await page.route("**/*", async (route) => {
    const url = new URL(route.request().url());
    asked.push(url.origin + url.pathname);
    await route.fulfill(
      url.pathname === "/"
        ? { contentType: "text/html" }
        : { response: await route.fetch({ url: fleet.url + url.pathname }) },
    );
  });
  let socket;
  await page.routeWebSocket(/./, (it) => (socket = it.url()));
  await page.goto("https://game.test/");
  const servers = await page.evaluate(async () => {
    const { Client, listServers } = await import("/outrigger.js");
    void new Client({ gateway: "game.test", name: "ann" }).connect();
    return (await listServers("game.test")).length;
  });
  assert.deepEqual([servers, await until("a socket", () => socket)], [2, "wss://game.test/play"]);
  assert.ok(asked.includes("https://game.test/v1/join"));
});

test("a player walks through the wilds, of which the page has only what is near", async (t) => {
  const fleet = await dev(t, "examples/wilds", "--nodes=1", "--bots=2");
  const page = await open(t, fleet.url);
  await sees(page, "#status", /\d{3} things in range/);
  await page.keyboard.press("Space");
  for (const key of ["ArrowRight", "ArrowDown", "ArrowLeft", "ArrowUp"]) {
    await page.keyboard.down(key);
    await page
      .locator("#status", { hasText: /^[1-9]/ })
      .waitFor({ timeout: 15_000 })
      .catch(() => {});
    await page.keyboard.up(key);
  }
  assert.match(await page.locator("#status").textContent(), /^[1-9]\d* picked, \d{3} things/);
  await shoot(page, "wilds");
});

// The example, a new game and the console, in Chromium. With SCREENSHOTS set to a folder, pictures go there.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { OUTRIGGER, PATIENCE, SECRET, dev, scratch, until } from "./harness.js";

const MARKUP = "<img src=x onerror=alert(1)>";

const executablePath =
  process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/** A tab that fails the test if it raises an error or takes anybody's text for markup. */
async function open(t, url) {
  const [page, faults] = [await browser.newPage({ viewport: { width: 1280, height: 800 } }), []];
  page.setDefaultTimeout(PATIENCE);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().endsWith("/x") && faults.push("markup was loaded"));
  t.after(async () => {
    const images = await page.locator("img").count();
    await page.close();
    assert.deepEqual([faults, images], [[], 0]);
  });
  await page.goto(url);
  return page;
}

async function enter(t, fleet, name) {
  const page = await open(t, await fleet.line(/play in a browser at (\S+)/));
  await page.getByLabel("Your name").fill(name);
  await page.keyboard.press("Enter");
  const server = (await page.getByText("On server").textContent()).split(" ").at(-1);
  const say = async (text) => {
    await page.getByLabel("Chat").fill(text);
    await page.keyboard.press("Enter");
  };
  return { page, server, say };
}

const sees = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
const shoot = (page, name) =>
  process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });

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

test("a new game's page plays", async (t) => {
  const game = scratch(t);
  execFileSync(OUTRIGGER, ["new", game]);
  const page = await open(t, (await dev(t, game)).url);
  await sees(page, "h1", "Rings: 0");
  await page.getByRole("button").click();
  await sees(page, "h1", "Rings: 1");
});

test("the console is behind the secret", async (t) => {
  const page = await open(t, (await dev(t, "examples/arena")).link.split("#")[0]);
  for (const [secret, outcome] of [
    ["a wrong guess", "not this fleet's secret"],
    [SECRET, "2 nodes, 2 servers"],
  ]) {
    assert.ok(await page.locator("main").isHidden());
    await page.getByLabel("secret").fill(secret);
    await page.keyboard.press("Enter");
    await page.getByText(outcome).waitFor();
  }
});

test("an operator watches, browses, publishes, kicks and drains from the console", async (t) => {
  const fleet = await dev(t, "examples/arena", "--bots=6");
  await fleet.line(/(bot-6) joined/);
  const eve = await enter(t, fleet, MARKUP);
  const page = await open(t, fleet.link);
  await sees(page, "#players .row", MARKUP);
  assert.ok(!page.url().includes("#"));
  await sees(page, "#players-chart .figure", "7playing");
  for (const chart of ["tick", "traffic"]) {
    assert.ok(parseFloat(await page.locator(`#${chart}-chart b`).first().textContent()) > 0);
    assert.match(await page.locator(`#${chart}-chart .curve`).first().getAttribute("d"), /^M[\d.,L]+$/);
  }

  await page.getByLabel("Topic").fill("chat");
  await page.getByRole("button", { name: "Tail" }).click();
  await page.getByRole("button", { name: "Stop" }).waitFor();
  await eve.say("psst");
  await sees(page, "#heard .row", new RegExp(`${eve.server}.*<img.*psst`));
  const publish = async (json) => {
    await page.getByLabel("Message").fill(json);
    await page.getByRole("button", { name: "Publish" }).click();
  };
  await publish("{oops");
  await sees(page, "#notice", "not JSON");
  await publish('{"name": "studio", "text": "back in five"}');
  await sees(eve.page, "#chat div", "studioon gatewayback in five");
  await publish('{"name": 1}');
  await sees(page, "#errors summary", "server/chat.luau:");

  await page.getByRole("button", { name: eve.server }).click();
  await page.locator("#children button", { hasText: "scores" }).click();
  await page.locator("#children button", { hasText: MARKUP }).click();
  await sees(page, "#path", `worldscores${MARKUP}`);
  await sees(page, "#values", "NumberValue");
  await page.locator("#path button", { hasText: "world" }).click();
  await sees(page, "#children", "coins");
  await Promise.all([shoot(page, "console-tree"), shoot(eve.page, "arena")]);

  await page.getByLabel("Find a player").fill("IMG");
  await until("the search", async () => (await page.locator("#players .row").count()) === 1);
  await page.locator("#players").getByRole("button", { name: "Kick" }).click();
  await page.getByLabel("Reason").fill(`no ${MARKUP}`);
  await page.keyboard.press("Enter");
  await sees(eve.page, "#problem", `no ${MARKUP}`);

  await page.locator("#nodes").getByRole("button", { name: "Drain" }).first().click();
  await page.locator("dialog").getByRole("button", { name: "Drain" }).click();
  await sees(page, "#nodes .pill", "draining");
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
  const socket = new Promise((resolve) => page.routeWebSocket(/./, (it) => resolve(it.url())));
  await page.goto("https://game.test/");
  const servers = await page.evaluate(async () => {
    const { Client, listServers } = await import("/outrigger.js");
    void new Client({ gateway: "game.test", name: "ann" }).connect();
    return (await listServers("game.test")).length;
  });
  assert.deepEqual([servers, await socket], [2, "wss://game.test/play"]);
  assert.ok(asked.includes("https://game.test/v1/join"));
});

// The console in Chromium, on a game under `dev` and on a fleet whose parts fail.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { OUTRIGGER, SECRET, dev, fleetCommand, freePort, proxy, scratch, start, until } from "./harness.js";
import { MARKUP, PHONE, enter, open, sees, shoot } from "./pages.js";

function gameOf(t, script, manifest = "") {
  const game = scratch(t);
  mkdirSync(join(game, "server"));
  writeFileSync(join(game, "server/main.luau"), script);
  writeFileSync(join(game, "game.toml"), manifest);
  return game;
}

async function logIn(page) {
  await page.getByLabel("secret").fill(SECRET);
  await page.keyboard.press("Enter");
  await sees(page, "#status", "live");
  return page;
}

async function tail(page, topic) {
  await page.getByLabel("Topic", { exact: true }).fill(topic);
  await page.getByRole("button", { name: "Tail" }).click();
  await sees(page, "#tailing", `tailing ${topic}`);
}

/** Redis, two gateways behind a proxy that ends TLS, and whatever nodes and players the test adds. */
async function realFleet(t) {
  const folder = scratch(t);
  const [cert, key] = ["cert", "key"].map((name) => join(folder, name));
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(" ");
  execFileSync("openssl", [...request, "-keyout", key, "-out", cert], { stdio: "ignore" });
  const port = await freePort();
  const startRedis = () =>
    start(t, "redis-server", ["--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", folder]);
  const [redis, env] = [startRedis(), { OUTRIGGER_REDIS: `redis://127.0.0.1:${port}` }];
  const part = (...words) => start(t, OUTRIGGER, [...words, "--listen=0", "--admin=0"], env);
  const gateway = async (...flags) => {
    const started = part("gateway", "--allow-guests", ...flags);
    return { ...started, url: await started.line(/listen=(\S+) /), admin: await started.line(/admin=(\S+)\s/) };
  };
  const gateways = [await gateway(), await gateway()];
  const admins = gateways.map((it) => it.admin);
  const script = 'messaging:subscribe("fail", function() error(`on {game.serverId}`) end)';
  const game = gameOf(t, script, 'drain_grace = "0s"');
  return {
    redis,
    startRedis,
    gateways,
    url: (await proxy(t, admins, { cert: readFileSync(cert), key: readFileSync(key) })).url,
    secureGateway: () => gateway("--admin-tls-cert", cert, "--admin-tls-key", key),
    node: () => part("node", game, "--gateway", admins.join()),
    player: (name) => start(t, OUTRIGGER, ["client", "--gateway", gateways.map((it) => it.url).join(), "--name", name]),
  };
}

/** The Players chart's points, by the second. */
const playersBySecond = (page) =>
  page.evaluate(async () => {
    const { call } = await import("/console/api.js");
    return (await call("fleet", {})).samples.map((it) => [it.second, it.players]);
  });

test("the console is behind the secret, until the operator signs out", async (t) => {
  const page = await open(t, (await dev(t, "examples/arena")).link.split("#")[0]);
  for (const [secret, outcome] of [
    ["a wrong guess", "missing or wrong"],
    [SECRET, "2 nodes, 2 servers"],
  ]) {
    assert.ok(await page.locator("main").isHidden());
    await page.getByLabel("secret").fill(secret);
    await page.keyboard.press("Enter");
    await page.getByText(outcome).waitFor();
  }
  const firstFrame = () =>
    new Promise((resolve) => {
      const socket = new WebSocket("/console/api/tail");
      socket.onopen = () => socket.send(new TextEncoder().encode('{"secret": "a wrong guess", "topic": "chat"}'));
      socket.onmessage = (event) => resolve(event.data.text());
    });
  assert.deepEqual(JSON.parse(await page.evaluate(firstFrame)), {
    refusal: "the fleet's secret or the key is missing or wrong",
  });
  for (const fragment of ["#nodes", `#${"0".repeat(32)}`]) {
    await page.evaluate((hash) => (location.hash = hash), fragment);
    await until("the fragment to be judged", () => page.url().endsWith("/") || fragment === "#nodes");
    await page.reload();
    await sees(page, "#status", "live");
  }
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("secret").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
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

  await tail(page, "chat");
  await eve.say("psst");
  await sees(page, "#heard .row", new RegExp(`${eve.server}.*<img.*psst`));
  const publish = async (json) => {
    await page.getByLabel("Message").fill(json);
    await page.getByRole("button", { name: "Publish" }).dblclick();
  };
  await publish("{oops");
  await sees(page, "#notice", "not JSON");
  await publish('{"name": "studio", "text": "back in five"}');
  await sees(eve.page, "#chat div", "studioon gatewayback in five");
  await publish('{"name": 1}');
  await sees(page, "#errors summary", "server/chat.luau:");
  assert.equal(await page.locator("#heard .row", { hasText: "back in five" }).count(), 1);

  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route("**/api/publish", (route) => held.then(() => route.continue()));
  for (const text of ["slow", "typed meanwhile"]) await publish(JSON.stringify({ name: "studio", text }));
  release();
  await sees(eve.page, "#chat div", "typed meanwhile");

  await page.getByRole("button", { name: eve.server }).click();
  await page.locator("#children button", { hasText: "scores" }).click();
  await page.locator("#children button", { hasText: MARKUP }).click();
  await sees(page, "#path", `worldscores${MARKUP}`);
  await sees(page, "#values", "NumberValue");
  await page.locator("#path button", { hasText: "world" }).click();
  await sees(page, "#children", "coins");
  await Promise.all([shoot(page, "console-tree"), shoot(eve.page, "arena")]);

  await page.getByLabel("Find a player").fill("nobody");
  await page.locator('#players[data-empty="No player matches “nobody”."]:empty').waitFor();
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

test("the tree is paged and marked, and a profile names the costly line, on a phone too", async (t) => {
  const script = `local crowd = world:add("Folder", { name = "a crowd with a rather long name" })
    for n = 1, 450 do
      crowd:add("Folder", { name = \`child {n}\` })
      crowd:setAttribute(\`a{1000 + n}\`, n)
    end
    world:setAttribute("long", string.rep("x", 600))
    world:setAttribute("words", "नमस्ते สวัสดี")
    world:add("Folder", { name = "vault" }):setVisibleTo({})
    game.stepped:connect(function()
      for _ = 1, 2e6 do end
    end)
    messaging:subscribe("thin", function()
      for n = 6, 450 do crowd[\`child {n}\`]:destroy() end
    end)`;
  const fleet = await dev(t, gameOf(t, script), "--nodes=1");
  const page = await open(t, fleet.link, PHONE);
  await page.clock.setFixedTime(new Date("2001-01-01"));
  await sees(page, "#nodes", /up [1-9]\d* s/);
  await page.locator("#nodes .link").click();
  await sees(page, "#values dd", /x… \(cut, of 600 bytes\)$/);
  await sees(page, "#values dd", '"नमस्ते สวัสดี"');
  await sees(page, "#children button", "vaulthidden");
  const isCut = (element) => element.scrollWidth > element.clientWidth;
  for (const it of ["html", "#children bdi >> nth=0"]) assert.ok(!(await page.locator(it).evaluate(isCut)), it);

  await page.locator("#children button", { hasText: "a crowd" }).click();
  for (const [list, pager, first, later] of [
    ["#children", "#child-pages", "child 1F", "child 201F"],
    ["#values", "#value-pages", "className", "@a1300"],
  ]) {
    await sees(page, pager, /1 to 200 of 45\d/);
    await page.locator(list).evaluate((it) => (it.scrollTop = 999));
    await page.locator(pager).getByText("Next").click();
    await sees(page, list, later);
    assert.equal(await page.locator(list).evaluate((it) => it.scrollTop), 0);
    await page.locator(pager).getByText("Previous").click();
    await sees(page, list, first);
  }
  await page.locator("#child-pages").getByText("Next").click();
  await sees(page, "#children", "child 201F");
  await fleetCommand(fleet.admin, "publish", "thin", "true");
  await sees(page, "#children", "child 1F");

  await page.getByRole("button", { name: "Profile" }).click();
  await sees(page, "#handlers .row", /%server\/main.luau:9$/);
  await sees(page, "#lines .row", /%server\/main.luau:10$/);
  await shoot(page, "console-phone");
});

test("history and errors outlast a drain and a reload, and an empty fleet looks empty", async (t) => {
  const fleet = await realFleet(t);
  const [old, page] = [fleet.node(), await open(t, fleet.url)];
  const oldId = await old.line(/node="(\w+)"/);
  await logIn(page);
  const players = ["ann", "ann", "bob"].map(fleet.player);
  await until("three players", async () => (await page.locator("#players .row").count()) === 3);
  await sees(page, "#nodes", "3 / 100");
  await page.locator("#nodes").getByRole("button", { name: "Drain" }).click();
  await sees(page, "dialog p", "No other node has room. Unless one starts in time, its 3 players will be disconnected");
  await page.keyboard.press("Escape");
  await page.locator("#players .row", { hasText: "ann" }).first().getByRole("button", { name: "Kick" }).click();
  await sees(page, "dialog p", /the id guest:\w+, on \w+-1/);
  await page.keyboard.press("Escape");

  await fleetCommand(fleet.gateways[0].admin, "publish", "fail", "1");
  const before = await until("some history", async () => {
    const seconds = (await playersBySecond(page)).filter(([, count]) => count === 3);
    return seconds.length > 2 && seconds;
  });
  const next = fleet.node();
  await sees(page, "#counts", "2 nodes, 2 servers");
  // The rows under the pointer stay where they are, though their players have moved.
  const row = page.locator("#players .row").last();
  await row.hover();
  const key = await row.getAttribute("data-key");
  old.child.kill("SIGTERM");
  await page.locator(`#players .row:nth-child(3)[inert][data-key="${key}"]`).waitFor();
  await page.mouse.move(0, 0);
  await sees(page, "#counts", "1 node, 1 server");
  await page.reload();
  await sees(page, "#errors", `on ${oldId}-1`);
  await sees(page, "#players-chart .figure", "3playing");
  const after = await playersBySecond(page);
  assert.deepEqual(
    after.filter(([second]) => before.some((it) => it[0] === second)),
    before,
  );
  // A player who moves just as the nodes count may be missed for that one second.
  const dips = after.filter(([second, count]) => second > before[0][0] && count < 3);
  assert.ok(dips.length <= 1, JSON.stringify(after));

  for (const { child } of [...players, next]) child.kill("SIGKILL");
  await sees(page, "#status", "no node is running");
  await sees(page, "#players-chart .figure", "0playing");
  await sees(page, "#tick-chart .figure", "–mean");
});

test("tails outlast their gateway, many do no harm, and an outage shows however the page is scrolled", async (t) => {
  const fleet = await realFleet(t);
  fleet.node();
  const page = await logIn(await open(t, fleet.url));
  const tabs = [page];
  while (tabs.length < 7) tabs.push(await page.context().newPage());
  for (const tab of tabs) {
    if (tab !== page) await logIn(await tab.goto(fleet.url).then(() => tab));
    await tail(tab, "news");
  }
  const publishBy = async (index) => fleetCommand(fleet.gateways[index].admin, "publish", "news", `"by ${index}"`);
  await publishBy(0);
  for (const tab of tabs) await sees(tab, "#heard", "by 0");
  for (const tab of tabs.slice(1)) await tab.close();

  const way = await proxy(
    t,
    fleet.gateways.map((it) => it.admin),
  );
  await logIn(await page.goto(way.url).then(() => page));
  await tail(page, "news");
  way.cut();
  fleet.gateways[0].child.kill("SIGKILL");
  await sees(page, "#tailing", "reconnecting to news");
  await sees(page, "#status", /the gateway does not answer: this is \d+ s old/);
  await page.evaluate(() => scrollTo(0, 9999));
  assert.ok((await page.evaluate(() => scrollY)) > 100 && (await page.locator("#status").boundingBox()).y >= 0);
  way.mend();
  await sees(page, "#tailing", "tailing news");
  await publishBy(1);
  await sees(page, "#heard", /gapThe gateway was lost.*by 1/);

  fleet.redis.child.kill("SIGKILL");
  await sees(page, "#status", "Redis is unreachable");
  await page.getByLabel("Message").fill('"late"');
  await page.getByRole("button", { name: "Publish" }).click();
  await sees(page, "#notice", "Redis has not taken it");
  fleet.startRedis();
  await sees(page, "#heard", "late");

  await logIn(await page.goto((await fleet.secureGateway()).admin).then(() => page));
  await tail(page, "news");
  assert.ok(page.url().startsWith("https:"));
});

test("an operator lists, reads and calls services, whose keys stay text", async (t) => {
  const { link, admin } = await dev(t, "tests/games/services");
  await fleetCommand(admin, "call", "log", MARKUP, "add", JSON.stringify(MARKUP));
  const page = await open(t, link);
  await page.getByLabel("Service").selectOption("log");
  await page.locator("#keys").getByRole("button", { name: MARKUP }).click();
  await sees(page, "#key-data", JSON.stringify(MARKUP));
  for (const [method, outcome] of [
    ["addAndFail", "failed: services/log.luau"],
    ["add", "add gave [2]"],
  ]) {
    await page.getByLabel("Method").fill(method);
    await page.getByLabel("Arguments").fill('["from the console"]');
    await page.keyboard.press("Enter");
    await page.locator("#confirm").getByRole("button", { name: "Call" }).click();
    await sees(page, "#results", outcome);
  }
  await sees(page, "#key-data", "from the console");
  await shoot(page, "services");
});

test("an operator reads a board, whose keys stay text, and removes a cheat", async (t) => {
  const { link, admin } = await dev(t, "tests/games/services");
  for (const key of ["ann", MARKUP, MARKUP])
    await fleetCommand(admin, "call", "bank", "wins", "award", JSON.stringify(key));
  const page = await open(t, link);
  await sees(page, "#scores .row:first-child", MARKUP);
  await page.getByLabel("Key on the board").fill("ann");
  await page.keyboard.press("Enter");
  await sees(page, "#scores [aria-current] [data-field=rank]", "2");
  await shoot(page, "boards");
  await page.locator("#scores").getByRole("button", { name: "Remove" }).first().click();
  await page.locator("#confirm").getByRole("button", { name: "Remove" }).click();
  await sees(page, "#scores [aria-current] [data-field=rank]", "1");
});

test("the console and the metrics show a queue", async (t) => {
  const { link } = await dev(t, "examples/duels", "--bots", "5");
  const page = await open(t, link);
  await sees(page, "#queues", "typically");
  await sees(page, "#queues", "doubles");
  const metrics = await (await fetch(new URL("/metrics", link))).text();
  assert.match(metrics, /outrigger_queue_tickets_total\{queue="doubles",status="matched"\} [1-9]/);
  assert.match(metrics, /outrigger_queue_wait_seconds_bucket\{queue="doubles",le="60"\} [1-9]/);
  assert.match(metrics, /outrigger_queue_players\{queue="doubles"\} \d/);
  await shoot(page, "queues");
});

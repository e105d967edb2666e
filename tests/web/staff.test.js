// What the console shows to each role, and of each version of a game.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "outrigger-client";
import { OUTRIGGER, SECRET, fleetCommand, freePort, scratch, start, until } from "./harness.js";
import { MARKUP, open, sees, shoot } from "./pages.js";

test("the console shows what its key allows, until that is revoked", async (t) => {
  const [folder, port] = [scratch(t), await freePort()];
  start(t, "redis-server", ["--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", folder]);
  const env = { OUTRIGGER_REDIS: `redis://127.0.0.1:${port}`, OUTRIGGER_STORE: `sqlite:${folder}/store.db` };
  const part = (...words) => start(t, OUTRIGGER, [...words, "--listen=0", "--admin=0"], env);
  const gateway = part("gateway", "--allow-guests");
  const [url, admin] = [await gateway.line(/listen=(\S+) /), await gateway.line(/admin=(\S+)\s/)];
  cpSync("tests/games/office", join(folder, "next"), { recursive: true });
  appendFileSync(join(folder, "next/server/main.luau"), 'task.delay(2, error, "in the canary")');
  part("node", "tests/games/office", "--gateway", admin);
  await until("the node", async () => (await (await fetch(`${url}/v1/servers`)).json()).servers.length);
  part("node", join(folder, "next"), "--gateway", admin, "--canary=0");

  await assert.rejects(new Client({ gateway: url, name: "old", data: { build: 1 } }).connect(), /build 1 is too old/);
  const client = new Client({ gateway: url, name: "ann", data: { build: 2 } });
  t.after(() => client.leave());
  await client.connect();
  const keyOf = (role) =>
    execFileSync(OUTRIGGER, ["key", `a-${role}`, "--role", role], {
      env: { OUTRIGGER_SECRET: SECRET },
      encoding: "utf8",
    }).trim();
  const [{ playerId }] = JSON.parse((await fleetCommand(admin, "players", "--json", "ann")).stdout);
  for (const [path, body] of [
    ["save", "1"],
    ["score", '{"bob": 1}'],
  ]) {
    const options = { method: "POST", headers: { authorization: `Bearer ${keyOf("backend")}` }, body };
    assert.ok((await fetch(`${admin}/v1/players/${playerId}/requests/${path}`, options)).ok);
  }

  const logIn = async (role) => {
    const page = await open(t, admin);
    await page.getByLabel("secret").fill(keyOf(role));
    await page.keyboard.press("Enter");
    return page;
  };
  await sees(await logIn("backend"), "#refusal", "needs the role view or support or operate");
  const pages = {};
  for (const [role, buttons] of [
    ["view", "Profile"],
    ["support", "Profile, Data, Kick, Look up, Read"],
    ["operate", "Profile, Data, Kick, Look up, Read, Drain, Tail, Publish, Call, Remove"],
  ]) {
    const page = (pages[role] = await logIn(role));
    await sees(page, "#caller", `a-${role}`);
    await sees(
      page,
      "#versions",
      /1 node, 1 player, 0 script errors\s*live.*1 node, 0 players, 1 script error\s*canary, 0%/s,
    );
    if (role !== "view") await Promise.all([sees(page, "#scores", "bob"), sees(page, "#services:visible", "till")]);
    const shown = new Set(await page.locator("main button:visible:not(.link)").allTextContents());
    shown.delete("Show");
    assert.deepEqual(shown, new Set(buttons.split(", ")));
    await shoot(page, `console-${role}`);
  }
  assert.ok(await pages.view.locator("#nodes .link").first().isDisabled());

  const { support } = pages;
  await until("the purse to be saved", async () => {
    await support.getByRole("button", { name: "Data" }).click();
    await until(
      "an answer",
      async () => (await support.locator("#saved-values").getAttribute("data-empty")) !== "Looking…",
    );
    return (await support.locator("#saved-values").textContent()) === "purses0";
  });
  await support.getByLabel("Saved data's key").fill("bob");
  await support.keyboard.press("Enter");
  await sees(support, "#saved-values", MARKUP);
  await gateway.line(/(key="a-support" call="look_up" subject="bob")/);

  await fleetCommand(admin, "revoke", "a-support");
  await sees(support, "#refusal", "has been revoked");
  await until("the page to be cleared", async () => !(await support.content().catch(() => "zebra")).includes("zebra"));
  await sees(pages.view, "#status", "live");
});

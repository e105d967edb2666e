// Follows the tutorial. A block of code is written to the file that its first line names, and a block of
// commands is run. What those print must hold each line of the block of text that follows.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { OUTRIGGER, freePort, scratch, until } from "./harness.js";
import { open, sees } from "./pages.js";

const steps = readFileSync("docs/tutorial.md", "utf8")
  .split("\n## ")
  .map((text) => ({ title: text.split("\n")[0], blocks: [...text.matchAll(/^```(\w+)\n(.*?)^```/gms)] }));

/** What somebody does in the browser while `dev` runs, by the step's number. */
const PLAY = {
  async 1(page) {
    await page.getByRole("button").click();
    await sees(page, "p", "rang the bell");
  },
  async 2(page) {
    const isWhiteAt = (x) =>
      document.querySelector("canvas").getContext("2d").getImageData(x, 250, 1, 1).data[0] === 255;
    await page.waitForFunction(isWhiteAt, 250);
    await page.keyboard.down("ArrowLeft");
    await page.waitForFunction(`!(${isWhiteAt})(250)`);
  },
  async 4(page) {
    await page.getByLabel("Say something").fill("é".repeat(1024));
    await page.keyboard.press("Enter");
    await sees(page, "pre", `ann: ${"é".repeat(1019)}`);
  },
};

/** Runs commands in a shell. If they start `dev`, it is stopped once `meanwhile` has ended. */
async function run(t, cwd, commands, meanwhile) {
  const env = { PATH: `${dirname(OUTRIGGER)}:${process.env.PATH}` };
  const script = commands.replace(/^outrigger dev .*/m, '$& --listen 0 --admin 0 & echo "dev is $!"; wait $!');
  const shell = spawn("bash", ["-e", "-c", script], { cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const ended = once(shell, "close");
  t.after(() => shell.stdout.closed || process.kill(-shell.pid, "SIGKILL"));
  let output = "";
  for (const stream of [shell.stdout, shell.stderr]) stream.on("data", (data) => (output += data));
  if (script !== commands) {
    await meanwhile(() => output).catch((error) => assert.fail(`${error.message}\n${output}`));
    process.kill(Number(output.match(/dev is (\d+)/)[1]), "SIGTERM");
  }
  const [code] = await once(shell, "exit");
  assert.equal(code, 0, output);
  await ended;
  assert.doesNotMatch(output, /stack traceback/);
  return output;
}

test("the tutorial's steps do what it says", async (t) => {
  const folder = scratch(t);
  for (const { title, blocks } of steps.filter((it) => it.blocks.length > 0)) {
    await t.test(title, async (t) => {
      const all = (...kinds) => blocks.filter(([, kind]) => kinds.includes(kind)).map((it) => it[2]);
      for (const text of all("luau", "toml", "js", "html")) {
        const path = join(folder, "coins", text.split(/\s/)[1]);
        mkdirSync(dirname(path), { recursive: true });
        writeFileSync(path, text);
      }
      let commands = all("sh").join("");
      for (const port of new Set(commands.match(/\b(6390|77\d\d)\b/g))) {
        commands = commands.replaceAll(new RegExp(`\\b${port}\\b`, "g"), await freePort());
      }
      const expected = all("text").join("").trim().split("\n");
      const output = await run(t, folder, commands, async (output) => {
        const url = await until("the address", () => output().match(/play in a browser at (\S+)\n/)?.[1]);
        // What a later command is to print cannot be waited for, so the bots' chat stands in for it.
        const awaited = commands.trim().split("\n").at(-1).startsWith("outrigger dev") ? expected : ["bot-1 hears"];
        await until(awaited, () => awaited.every((line) => output().includes(line)));
        await t.test("in a browser", async (t) => {
          const page = await open(t, url);
          await sees(page, "h1", /Rings: |main: /);
          await PLAY[parseInt(title)]?.(page);
        });
      });
      for (const line of expected) assert.ok(output.includes(line), `${line} is not in:\n${output}`);
    });
  }
});

// Starts the binary that `cargo test` has built, and waits for things to become true.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const PATIENCE = 60_000;
export const SECRET = "the sécret of the test fleet";
export const OUTRIGGER = resolve(process.env.CARGO_TARGET_DIR ?? "target", "debug/outrigger");

export async function until(what, get) {
  for (const deadline = Date.now() + PATIENCE; Date.now() < deadline; await sleep(20)) {
    const value = await get();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** A folder that is removed after the test. */
export function scratch(test) {
  const folder = mkdtempSync(join(tmpdir(), "outrigger é "));
  test.after(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** Runs `outrigger dev` on a copy of a game until the end of the test. */
export async function dev(test, original, ...flags) {
  let child;
  test.after(async () => child.kill("SIGKILL") && (await once(child, "exit")));
  const game = scratch(test);
  cpSync(original, game, { recursive: true, filter: (path) => !path.includes(".outrigger") });
  child = spawn(OUTRIGGER, ["dev", game, "--listen=0", "--admin=0", ...flags], { env: { OUTRIGGER_SECRET: SECRET } });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  const line = (pattern) =>
    until(pattern, () => {
      assert.equal(child.exitCode, null, output);
      return output.match(pattern)?.[1];
    });
  const [url, link] = [await line(/listen=(\S+) /), await line(/the console is at (\S+)\n/)];
  const nodes = Number(flags.find((flag) => flag.startsWith("--nodes="))?.slice(8) ?? 2);
  await until("the nodes", async () => (await (await fetch(`${url}/v1/servers`)).json()).servers.length === nodes);
  return { game, url, link, line };
}

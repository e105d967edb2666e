// Starts the binary that `cargo test` has built, and waits for things to become true.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Transform } from "node:stream";
import tls from "node:tls";
import { promisify } from "node:util";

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

/** Runs a program until the end of the test. `line` waits for its output to match, and gives the first group. */
export function start(test, program, flags, env = {}) {
  const child = spawn(program, flags, { env: { OUTRIGGER_SECRET: SECRET, PATH: process.env.PATH, ...env } });
  test.after(async () => child.kill("SIGKILL") && (await once(child, "exit")));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  const line = (pattern) =>
    until(pattern, () => {
      const found = output.match(pattern)?.[1];
      assert.ok(found || child.exitCode === null, output);
      return found;
    });
  return { child, line, output: () => output };
}

/** Runs `outrigger dev` on a copy of a game. */
export const dev = (test, original, ...flags) => run("dev", test, original, flags);

/** The same with `outrigger serve`, whose guests' ids are not their names. */
export const serve = (test, original, ...flags) => run("serve", test, original, ["--allow-guests", ...flags]);

async function run(command, test, original, flags) {
  let started;
  test.after(async () => started.child.kill("SIGKILL") && (await once(started.child, "exit")));
  const game = scratch(test);
  cpSync(original, game, { recursive: true, filter: (path) => !path.includes(".outrigger") });
  const { child, line } = (started = start({ after() {} }, OUTRIGGER, [
    command,
    game,
    "--listen=0",
    "--admin=0",
    ...flags,
  ]));
  const [url, admin] = [await line(/listen=(\S+) /), await line(/admin=(\S+)\s/)];
  const link = command === "dev" && (await line(/the console is at (\S+)\n/));
  const nodes = Number(flags.find((flag) => flag.startsWith("--nodes="))?.slice(8) ?? 2);
  await until("the nodes", async () => (await (await fetch(`${url}/v1/servers`)).json()).servers.length === nodes);
  return { game, url, link, admin, child, line };
}

export function fleetCommand(admin, ...words) {
  return promisify(execFile)(OUTRIGGER, ["fleet", "--admin", admin, ...words], { env: { OUTRIGGER_SECRET: SECRET } });
}

export async function freePort() {
  const server = net.createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await promisify(server.close).call(server);
  return port;
}

/**
 * Hands each connection to the next of `targets` that takes it. With `identity`, it ends TLS, and offers only
 * HTTP/1.1. `hold` keeps back what the targets send, and `cut` ends connections and refuses new ones.
 * `throttle` slows what the targets send on the open connections, and `inject` adds to it.
 */
export async function proxy(test, targets, identity) {
  const pairs = new Set();
  let [turn, isCut] = [0, false];
  const carry = (near, tries = targets.length) => {
    near.on("error", () => {});
    if (isCut || tries === 0) return near.destroy();
    const far = net.connect(new URL(targets[turn++ % targets.length]).port, "127.0.0.1");
    const retry = () => carry(near, tries - 1);
    far.once("error", retry).once("connect", () => {
      const pair = { near, far };
      pairs.add(pair);
      far.off("error", retry).on("error", () => near.destroy());
      near.on("close", () => pairs.delete(pair) && far.destroy());
      near.pipe(far).pipe(near);
    });
  };
  const server = identity ? tls.createServer(identity, (it) => carry(it)) : net.createServer((it) => carry(it));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => {
    isCut = true;
    for (const { near } of pairs) near.destroy();
  };
  test.after(() => server.close(cut()));
  return {
    url: `${identity ? "https" : "http"}://127.0.0.1:${server.address().port}`,
    hold: () => pairs.forEach(({ near, far }) => far.unpipe(near)),
    release: () => pairs.forEach(({ near, far }) => far.pipe(near)),
    inject: (bytes) => pairs.forEach(({ near }) => near.write(bytes)),
    throttle: (bytesASecond) =>
      pairs.forEach(({ near, far }) => {
        const transform = (bytes, _, done) => setTimeout(done, (1000 * bytes.length) / bytesASecond, null, bytes);
        far.unpipe(near).pipe(new Transform({ transform })).pipe(near);
      }),
    cut,
    mend: () => (isCut = false),
  };
}

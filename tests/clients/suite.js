// Takes a client through every scenario, each on a fleet of its own. Its arguments start the client's puppet.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { OUTRIGGER, SECRET, dev, fleetCommand, proxy, start, until } from "../web/harness.js";
import { startPuppet } from "./puppet.js";
import { scenarios } from "./scenarios.js";

const AUTH_SECRET = "the-secret-of-the-suite's-login";
const MATH_TYPES = ["vec2", "vec3", "vec4", "quat", "cframe", "color"];
const BINARY_MESSAGE = 0x82;
const command = process.argv.slice(2);
assert.ok(command.length, "usage: node tests/clients/suite.js PUPPET [ARGUMENT...]");

function token(kind) {
  const claims = { sub: "ann", exp: Math.floor(Date.now() / 1000) + (kind === "expired" ? -3600 : 3600) };
  const text = [{ alg: "HS256" }, claims].map((it) => Buffer.from(JSON.stringify(it)).toString("base64url")).join(".");
  return `${text}.${createHmac("sha256", AUTH_SECRET).update(text).digest("base64url")}`;
}

/** Numbers must be the same, except that those of a math type may differ as much as 32-bit floats do. */
function isLike(got, wanted, within, share = 0) {
  if (typeof wanted === "number" && typeof got === "number")
    return Math.abs(got - wanted) <= (within ?? share * Math.abs(wanted));
  if (!wanted || !got || typeof wanted !== "object" || Array.isArray(got) !== Array.isArray(wanted))
    return got === wanted;
  const keys = Object.keys(wanted);
  return (
    keys.length === Object.keys(got).length &&
    keys.every((key) => isLike(got[key], wanted[key], within, MATH_TYPES.includes(key) ? 1e-6 : share))
  );
}

const assertLike = (got, wanted, within) => isLike(got, wanted, within) || assert.deepEqual(got, wanted);

async function play(t, steps) {
  const fleet = await dev(t, "tests/clients/game", `--auth-secret=${AUTH_SECRET}`);
  const [link, puppet] = [await proxy(t, [fleet.url]), await startPuppet(t, command)];
  const serverId = async () => (await fleetCommand(fleet.admin, "find", "ann")).stdout.match(/\w+-\d+/)[0];
  const actions = {
    async order(order, { gives = [], eventually, isNot, fails, within }) {
      const ask = () => puppet.ask({ ...order, gateway: link.url, token: order.token && token(order.token) });
      if (eventually)
        return until(`${JSON.stringify(order)} to come right`, async () => isLike(await ask(), eventually, within));
      const reply = await ask();
      if (isNot) assert.ok(!reply.error && !isLike(reply, isNot, within), JSON.stringify(reply));
      else if (fails) assert.ok(reply.error?.includes(fails), `expected "${fails}", got ${JSON.stringify(reply)}`);
      else assertLike(reply, typeof gives === "function" ? gives() : gives, within);
    },
    hears: async ([what, details]) => assertLike(await puppet.next(what), details),
    waits: (seconds) => sleep(1000 * seconds),
    hasNotHeard: (what) => assert.deepEqual(puppet.untaken(what), []),
    logs: (text) => fleet.line(new RegExp(`(${text})`)),
    async server(code) {
      const request = {
        method: "POST",
        body: JSON.stringify(code),
        headers: { authorization: `Bearer ${Buffer.from(SECRET).toString("latin1")}` },
      };
      await until(
        "the server to run a line",
        async () => (await fetch(`${fleet.admin}/v1/players/ann/requests/run`, request)).ok,
      );
    },
    link(change) {
      if (change.inject) link.inject(Buffer.from([BINARY_MESSAGE, change.inject.length, ...change.inject]));
      else if (change.bytesASecond) link.throttle(change.bytesASecond);
      else link[change]();
    },
    async fleet(change) {
      if (change === "reload") return appendFileSync(join(fleet.game, "server/main.luau"), "\n-- again");
      if (change === "drain") return fleetCommand(fleet.admin, "drain", (await serverId()).split("-")[0]);
      const flags = ["client", "--gateway", fleet.url, "--name=bob", `--server=${await serverId()}`, "--for=1s"];
      start(t, OUTRIGGER, flags);
    },
  };
  for (const [index, step] of steps.entries()) {
    const [action] = Object.keys(step);
    try {
      await actions[action](step[action], step);
    } catch (cause) {
      throw new Error(`step ${index + 1}, ${JSON.stringify(step).slice(0, 200)}: ${cause.message.slice(0, 2000)}`, {
        cause,
      });
    }
  }
}

describe(command.join(" "), { concurrency: 3 }, () => {
  for (const [name, steps] of Object.entries(scenarios)) test(name, (t) => play(t, steps));
});

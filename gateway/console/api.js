// Calls to the gateway. The secret goes in a header and never in a cookie, so no other site can use it.

/**
 * @typedef {{ serverId: string, place: string, players: number, maxPlayers: number, state: string, private: boolean, tickMs: number | null }} Server
 * @typedef {{ nodeId: string, version: string, started: number, draining: boolean, answers: boolean, servers: Server[] }} FleetNode
 * @typedef {{ id: string, name: string, serverId: string, since: number }} Player
 * @typedef {{ at: number, serverId: string, text: string, count: number }} ScriptError
 * @typedef {{ second: number, players: number, meanTickMs: number, slowestTickMs: number, sent: number, received: number }} Sample
 * @typedef {{ name: string, nodes: FleetNode[], players: Player[], matches: number, errors: ScriptError[], samples: Sample[] }} Fleet
 * @typedef {{ id: number, name: string, className: string, children: number }} Entry
 * @typedef {{ path: Entry[], children: Entry[], values: [string, string][] }} Browsed
 * @typedef {{ from: string, json: string, gap: boolean }} TopicEvent
 */

const KEY = "outrigger-secret";

export class Unauthorized extends Error {}

/** @param {string} secret */
export function logIn(secret) {
  sessionStorage.setItem(KEY, secret.trim());
}

export function hasSecret() {
  return sessionStorage.getItem(KEY) !== null;
}

/**
 * @param {string} action
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {Promise<Response>}
 */
async function post(action, request, signal) {
  // A header holds bytes, and a secret may hold any character.
  const secret = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(KEY) ?? ""));
  const headers = { authorization: `Bearer ${secret}`, "content-type": "application/json" };
  const response = await fetch(`/console/api/${action}`, {
    method: "POST",
    headers,
    body: JSON.stringify(request),
    signal,
  });
  if (response.ok) return response;
  const why = await response.text();
  throw response.status === 401 ? new Unauthorized(why) : new Error(why);
}

/**
 * @template T
 * @param {string} action
 * @param {object} request
 * @returns {Promise<T>}
 */
export async function call(action, request) {
  return /** @type {T} */ (await (await post(action, request, AbortSignal.timeout(8000))).json());
}

/**
 * Resolves once it is listening, with the messages from then on.
 * @param {string} topic
 * @param {AbortSignal} signal
 * @returns {Promise<AsyncGenerator<TopicEvent>>}
 */
export async function tail(topic, signal) {
  const reader = (await post("tail", { topic }, signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  return (async function* () {
    let rest = "";
    for (let chunk; (chunk = (await reader?.read())?.value);) {
      const lines = (rest + chunk).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) yield /** @type {TopicEvent} */ (JSON.parse(line));
    }
  })();
}

// Calls to the gateway. The secret goes in a header and never in a cookie, so no other site can use it.

/**
 * @typedef {{ serverId: string, place: string, players: number, maxPlayers: number, state: string, private: boolean, tickMs: number | null }} Server
 * @typedef {{ nodeId: string, version: string, started: number, draining: boolean, spareServers: number, answers: boolean, servers: Server[] }} FleetNode
 * @typedef {{ id: string, name: string, serverId: string, since: number }} Player
 * @typedef {{ at: number, serverId: string, version: string, text: string, count: number }} ScriptError
 * @typedef {{ second: number, players: number, meanTickMs: number | null, slowestTickMs: number | null, sent: number, received: number }} Sample
 * @typedef {{ version: string, nodes: number, drainingNodes: number, players: number, scriptErrors: number, canary: number | null }} Version
 * @typedef {{ name: string, rights: string[] }} Caller
 * @typedef {{ values: [string, string][], next: string | null }} Saved
 * @typedef {{ name: string, now: number, caller: Caller, hasRedis: boolean, versions: Version[], nodes: FleetNode[], players: Player[], matches: number, errors: ScriptError[], samples: Sample[] }} Fleet
 * @typedef {{ id: number, name: string, className: string, children: number, hidden: string }} Entry
 * @typedef {{ path: Entry[], children: Entry[], values: [string, string][], valueCount: number }} Browsed
 * @typedef {{ location: string, ms: number }} Cost
 * @typedef {{ totalMs: number, scriptsMs: number, engineMs: number, handlers: Cost[], lines: Cost[] }} Profile
 * @typedef {{ names: string[], hasMore: boolean }} ServiceNames
 * @typedef {{ data: unknown, timers: { method: string, arguments: unknown, dueMs: number, tries: number }[] }} ServiceKey
 * @typedef {{ name: string, rows: number }} BoardListing
 * @typedef {{ key: string, score: number, rank: number, data: string }} ScoreRow
 * @typedef {{ name: string, stats: { players: number, vacancies: number, longestWait: number, typicalWait?: number } }} Queue
 * @typedef {{ from?: string, json?: string, gap?: boolean, refusal?: string }} TailFrame
 */

const KEY = "outrigger-secret";
const CALL_TIME = 8000;
/** A tail hears from its gateway every two seconds. */
const SILENCE = 7000;

/** The secret or the key is wrong, or its role does not allow the call. */
export class Unauthorized extends Error {}

/** The gateway, or a proxy in front of it, has not said what it makes of the call. */
export class Unanswered extends Error {
  constructor() {
    super("The gateway does not answer.");
  }
}

export const secret = {
  get: () => sessionStorage.getItem(KEY),
  set: (/** @type {string} */ text) => sessionStorage.setItem(KEY, text.trim()),
  forget: () => sessionStorage.removeItem(KEY),
};

/**
 * @template T
 * @param {string} action
 * @param {object} request
 * @returns {Promise<T>}
 */
export async function call(action, request, key = secret.get() ?? "", time = CALL_TIME) {
  // A header holds bytes, and a secret may hold any character.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  const headers = { authorization: `Bearer ${bytes}`, "content-type": "application/json" };
  const [body, signal] = [JSON.stringify(request), AbortSignal.timeout(time)];
  const response = await fetch(`/console/api/${action}`, { method: "POST", headers, body, signal }).catch(() => null);
  const isFromProxy = response && response.status > 500 && !response.headers.get("content-type")?.includes("plain");
  if (!response || isFromProxy || [502, 504].includes(response.status)) throw new Unanswered();
  if (response.ok) return /** @type {T} */ (await response.json());
  const why = await response.text();
  throw [401, 403].includes(response.status) ? new Unauthorized(why) : new Error(why);
}

/**
 * Listens to a topic until the socket breaks, or `signal` is aborted. The first frame says that it is listening.
 * @param {string} topic
 * @param {AbortSignal} signal
 * @param {(frame: TailFrame) => void} hear
 * @returns {Promise<void>}
 */
export function tail(topic, signal, hear) {
  const socket = new WebSocket(new URL("/console/api/tail", location.href).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  return new Promise((resolve) => {
    let silence = setTimeout(end, SILENCE);
    function end() {
      clearTimeout(silence);
      signal.removeEventListener("abort", end);
      socket.onmessage = socket.onclose = null;
      socket.close();
      resolve();
    }
    signal.addEventListener("abort", end);
    socket.onclose = end;
    socket.onopen = () => socket.send(new TextEncoder().encode(JSON.stringify({ secret: secret.get(), topic })));
    socket.onmessage = (/** @type {MessageEvent<ArrayBuffer>} */ { data }) => {
      clearTimeout(silence);
      silence = setTimeout(end, SILENCE);
      hear(/** @type {TailFrame} */ (JSON.parse(new TextDecoder().decode(data))));
    };
  });
}

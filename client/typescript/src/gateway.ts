// A gateway's JSON calls.

import { OutriggerError } from "./error.js";
import type { JoinResponse } from "./generated/outrigger/v1/gateway.js";

const REQUEST_TIME = 10_000;

export interface JoinOptions {
  /** A JWT from your login service. A function is asked at each join, so that it can renew one. */
  token?: string | (() => string | Promise<string>);
  /** In place of a token, where guests are allowed. */
  name?: string;
  /** A secret of at least 16 characters, which fixes a guest's id. Each client makes one up if it is left out. */
  guestKey?: string;
  /** `main` if it is left out. */
  place?: string;
  /** This server and no other, for the first join. */
  serverId?: string;
  /** Only a server whose `info` has these values. */
  filter?: Record<string, unknown>;
  /** What server scripts get as `player.joinData`, such as your build's number. At most 1 KiB as JSON. */
  data?: unknown;
}

export interface ServerListing {
  serverId: string;
  place: string;
  players: number;
  maxPlayers: number;
  /** What the game gave `game.fleet:setInfo`. */
  info: Record<string, unknown>;
}

/** A bare host is reached as securely as the page was, since an HTTPS page may call no other kind. */
export function withScheme(address: string): string {
  const isSecure = typeof location !== "undefined" && location.protocol === "https:";
  return address.includes("://") ? address : `${isSecure ? "https" : "http"}://${address}`;
}

/** The public servers that take players. */
export async function listServers(gateway: string, place = ""): Promise<ServerListing[]> {
  const url = new URL(`/v1/servers?${new URLSearchParams({ place }).toString()}`, withScheme(gateway));
  return ((await ask(url, {})) as { servers: ServerListing[] }).servers;
}

export async function join(gateway: string, options: JoinOptions, signal: AbortSignal): Promise<JoinResponse> {
  const { name: guestName, guestKey, place, serverId, filter, data } = options;
  const token = typeof options.token === "function" ? await options.token() : options.token;
  const body = JSON.stringify({ token, guestName, guestKey, place, serverId, filter, data });
  const headers = { "content-type": "application/json" };
  return (await ask(new URL("/v1/join", gateway), { method: "POST", headers, body, signal })) as JoinResponse;
}

async function ask(url: URL, request: RequestInit): Promise<unknown> {
  const unavailable = (isAnswered: boolean): never => {
    // A browser does not say whether another site is down, or has turned this page away.
    const isOtherSite = typeof location !== "undefined" && location.origin !== url.origin;
    const hint = isOtherSite && !isAnswered ? "; it is down, or its --allow-origin lacks this site" : "";
    throw new OutriggerError("UNAVAILABLE", `cannot reach ${url.origin}${hint}`);
  };
  const { response, text } = await fetchInTime(url, request).catch(() => unavailable(false));
  const body = parse(text);
  if (response.ok && body) return body;
  // A proxy in front of the gateways answers in its own way while they are away.
  if (!body?.code && (response.status >= 500 || [408, 429].includes(response.status))) unavailable(true);
  throw new OutriggerError(
    body?.code ?? "UNIMPLEMENTED",
    body?.message ?? `${url.origin} is not a gateway's port for players`,
  );
}

async function fetchInTime(url: URL, request: RequestInit): Promise<{ response: Response; text: string }> {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const timer = setTimeout(abort, REQUEST_TIME);
  if (request.signal?.aborted) abort();
  request.signal?.addEventListener("abort", abort);
  try {
    const response = await fetch(url, { ...request, signal: controller.signal });
    return { response, text: await response.text() };
  } finally {
    clearTimeout(timer);
    request.signal?.removeEventListener("abort", abort);
  }
}

function parse(text: string): { code?: string; message?: string } | undefined {
  try {
    return JSON.parse(text) as { code?: string; message?: string };
  } catch {
    return undefined;
  }
}

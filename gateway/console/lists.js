// Nodes, servers, players and script errors.

/** @import { Fleet, FleetNode, Player, ScriptError, Server } from "./api.js" */
import { call } from "./api.js";
import { confirm, fill, find, notify, sync } from "./dom.js";
import { counted, milliseconds, span } from "./format.js";
import { may } from "./login.js";
import { lookUp } from "./saved.js";
import { profile } from "./profile.js";
import { browse } from "./tree.js";

/**
 * As the gateway last gave it. Ages go by its clock.
 * @type {Fleet}
 */
let fleet;
let lastSearch = "";

/**
 * @param {Fleet} latest
 * @param {string} search
 */
export function showLists(latest, search) {
  const { nodes, players, matches, errors } = (fleet = latest);
  const [servers, playerList] = [nodes.flatMap((node) => node.servers), find("#players")];
  find("#counts").textContent = `${counted(nodes.length, "node")}, ${counted(servers.length, "server")}`;
  find("#more-players").textContent =
    matches > players.length ? `and ${counted(matches - players.length, "other")}` : "";
  if (search !== lastSearch) playerList.replaceChildren();
  lastSearch = search;
  const nobody = search ? `No player matches “${search}”.` : "Nobody is here.";
  playerList.dataset.empty = nodes.every((node) => node.answers) ? nobody : `${nobody} Not every node has answered.`;
  sync(find("#nodes"), "node", nodes, (node) => node.nodeId, showNode);
  sync(playerList, "player", players, (player) => `${player.serverId} ${player.id}`, showPlayer);
  sync(find("#errors"), "error", errors, (error) => `${error.serverId} ${error.text}`, showError);
}

/**
 * @param {HTMLElement} element
 * @param {FleetNode} node
 */
function showNode(element, { nodeId, version, started, draining, answers, servers }) {
  const [state, mood] = answers ? (draining ? ["draining", "warn"] : ["ready", "good"]) : ["not answering", "bad"];
  fill(element, { id: nodeId, about: `game ${version.slice(0, 7)}, up ${span(fleet.now - started)}`, state });
  find(".pill", element).dataset.mood = mood;
  /** @type {HTMLButtonElement} */
  const button = find("button", element);
  button.disabled = draining;
  button.onclick = () => drain(nodeId, servers);
  sync(find(".servers", element), "server", servers, (server) => server.serverId, showServer);
}

/**
 * How many of these servers' players would find no seat on the `others`.
 * @param {Server[]} servers
 * @param {FleetNode[]} others
 */
function stranded(servers, others) {
  const open = others.flatMap((node) => node.servers).filter((it) => it.state === "open" && !it.private);
  const targetOf = (/** @type {Server} */ server) => (server.private ? "main" : server.place);
  let [spare, count] = [others.reduce((sum, node) => sum + node.spareServers, 0), 0];
  for (const place of new Set(servers.map(targetOf))) {
    const [from, to] = [servers.filter((it) => targetOf(it) === place), open.filter((it) => it.place === place)];
    const free = to.reduce((sum, it) => sum + it.maxPlayers - it.players, 0);
    const left = Math.max(0, from.reduce((sum, it) => sum + it.players, 0) - free);
    const seats = (to[0] ?? from[0])?.maxPlayers ?? 1;
    const opened = Math.min(spare, Math.ceil(left / seats));
    [spare, count] = [spare - opened, count + Math.max(0, left - opened * seats)];
  }
  return count;
}

/**
 * @param {string} nodeId
 * @param {Server[]} servers
 */
async function drain(nodeId, servers) {
  const others = fleet.nodes.filter((it) => it.nodeId !== nodeId && it.answers && !it.draining);
  const count = stranded(servers, others);
  let detail = "It takes no more players, moves those that it has to other nodes, and then exits.";
  if (others.length === 0) {
    detail = `No other node has room. Unless one starts in time, its ${counted(count, "player")} will be disconnected, and nobody can join.`;
  } else if (count > 0) {
    detail = `The other nodes have too little room. Unless one starts in time, ${counted(count, "player")} will be disconnected.`;
  }
  if ((await confirm({ title: `Drain ${nodeId}?`, detail, verb: "Drain" })) === undefined) return;
  call("drain", { nodeId }).then(() => notify(`${nodeId} is draining.`), notify);
}

/**
 * @param {HTMLElement} element
 * @param {Server} server
 */
function showServer(element, server) {
  const { serverId, players, maxPlayers, tickMs } = server;
  const state = server.state === "draining" ? "closing" : server.state;
  const place = [server.place, server.private && "private", state !== "open" && state].filter(Boolean).join(", ");
  fill(element, { id: serverId, place, seats: `${players} / ${maxPlayers}`, tick: tickMs ? milliseconds(tickMs) : "" });
  /** @type {HTMLMeterElement} */ (find("meter", element)).value = players / maxPlayers;
  Object.assign(find(".link", element), { disabled: !may("explore"), onclick: () => browse(serverId) });
  find(".profile", element).onclick = () => profile(serverId);
}

/**
 * @param {HTMLElement} element
 * @param {Player} player
 */
function showPlayer(element, { id, name, serverId, since }) {
  fill(element, { name, id: id === name ? "" : id, server: serverId, stay: span(fleet.now - since) });
  find(".saved", element).onclick = () => lookUp(id);
  find(".kick", element).onclick = async () => {
    const detail = `This is the player with the id ${id}, on ${serverId}. They can join again.`;
    const reason = await confirm({ title: `Kick ${name}?`, detail, verb: "Kick", asksReason: true });
    if (reason !== undefined) call("kick", { playerId: id, reason }).then(() => notify(`${name} was kicked.`), notify);
  };
}

/**
 * @param {HTMLElement} element
 * @param {ScriptError} error
 */
function showError(element, { at, serverId, version, text, count }) {
  const when = `${count > 1 ? `${counted(count, "time")}, last ` : ""}${span(fleet.now - at)} ago`;
  fill(element, {
    message: text.split("\n", 1).join(),
    when,
    text: `${text}\non ${serverId}`,
    version: version.slice(0, 7),
  });
}

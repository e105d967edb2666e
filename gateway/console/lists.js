// Nodes, servers, players and script errors.

/** @import { Fleet, FleetNode, Player, ScriptError, Server } from "./api.js" */
import { call } from "./api.js";
import { confirm, fill, find, notify, sync } from "./dom.js";
import { age, counted, milliseconds } from "./format.js";
import { browse } from "./tree.js";

/** @param {Fleet} fleet */
export function showLists({ nodes, players, matches, errors }) {
  const servers = nodes.flatMap((node) => node.servers);
  find("#counts").textContent = `${counted(nodes.length, "node")}, ${counted(servers.length, "server")}`;
  find("#more-players").textContent =
    matches > players.length ? `and ${counted(matches - players.length, "other")}` : "";
  sync(find("#nodes"), "node", nodes, (node) => node.nodeId, showNode);
  sync(find("#players"), "player", players, (player) => `${player.serverId} ${player.id}`, showPlayer);
  sync(find("#errors"), "error", errors, (error) => `${error.serverId} ${error.text}`, showError);
}

/**
 * @param {HTMLElement} element
 * @param {FleetNode} node
 */
function showNode(element, { nodeId, version, started, draining, answers, servers }) {
  const [state, mood] = answers ? (draining ? ["draining", "warn"] : ["ready", "good"]) : ["not answering", "bad"];
  fill(element, { id: nodeId, about: `game ${version.slice(0, 7)}, up ${age(started)}`, state });
  find(".pill", element).dataset.mood = mood;
  /** @type {HTMLButtonElement} */
  const drain = find("button", element);
  drain.disabled = draining;
  drain.onclick = async () => {
    const detail = "It takes no more players, moves those that it has to other nodes, and then exits.";
    if ((await confirm({ title: `Drain ${nodeId}?`, detail, verb: "Drain" })) === undefined) return;
    call("drain", { nodeId }).then(() => notify(`${nodeId} is draining.`), notify);
  };
  sync(find(".servers", element), "server", servers, (server) => server.serverId, showServer);
}

/**
 * @param {HTMLElement} element
 * @param {Server} server
 */
function showServer(element, server) {
  const { serverId, players, maxPlayers, tickMs } = server;
  const place = [server.place, server.private && "private", server.state === "draining" && "closing"]
    .filter(Boolean)
    .join(", ");
  fill(element, {
    id: serverId,
    place,
    seats: `${players} / ${maxPlayers}`,
    tick: tickMs === null ? "" : milliseconds(tickMs),
  });
  /** @type {HTMLMeterElement} */ (find("meter", element)).value = players / maxPlayers;
  find("button", element).onclick = () => browse(serverId);
}

/**
 * @param {HTMLElement} element
 * @param {Player} player
 */
function showPlayer(element, { id, name, serverId, since }) {
  fill(element, { name, id: id === name ? "" : id, server: serverId, stay: age(since) });
  find("button", element).onclick = async () => {
    const reason = await confirm({
      title: `Kick ${name}?`,
      detail: "They can join again.",
      verb: "Kick",
      asksReason: true,
    });
    if (reason !== undefined) call("kick", { playerId: id, reason }).then(() => notify(`${name} was kicked.`), notify);
  };
}

/**
 * @param {HTMLElement} element
 * @param {ScriptError} error
 */
function showError(element, { at, serverId, text, count }) {
  const when = `${count > 1 ? `${counted(count, "time")}, last ` : ""}${age(at)} ago`;
  fill(element, { message: text.split("\n", 1).join(), when, text: `${text}\non ${serverId}` });
}

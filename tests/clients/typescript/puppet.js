// The TypeScript client, as the suite drives it.

import net from "node:net";
import { createInterface } from "node:readline";
import * as sdk from "../../../client/typescript/dist/index.js";

const SHAPES = {
  vec2: sdk.Vector2,
  vec3: sdk.Vector3,
  vec4: sdk.Vector4,
  quat: sdk.Quat,
  color: sdk.Color,
  udim2: sdk.UDim2,
};

const socket = net.connect({ port: process.argv.at(-1), host: "127.0.0.1", noDelay: true }).on("close", process.exit);
const tell = (what, details) => socket.write(`${JSON.stringify([what, details])}\n`);
const mapEntries = (object, change) => Object.fromEntries(Object.entries(object).map(([key, it]) => [key, change(it)]));
let client;

function fromJson(value) {
  if (!value || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(fromJson);
  const [[kind, inner]] = Object.entries(value);
  if (kind === "table") return mapEntries(inner, fromJson);
  if (kind === "number") return inner === "nan" ? NaN : Infinity;
  if (kind === "buffer") return new Uint8Array(inner);
  if (kind === "instance") return client.game.world.child(inner);
  if (kind === "player") return client.game.localPlayer;
  return kind === "cframe"
    ? new sdk.CFrame(new sdk.Vector3(...inner), new sdk.Quat(...inner.slice(3)))
    : new SHAPES[kind](...inner);
}

function toJson(value) {
  if (!value || typeof value !== "object") return value ?? null;
  if (Array.isArray(value)) return value.map(toJson);
  if (value instanceof Uint8Array) return { buffer: [...value] };
  if (value instanceof sdk.Instance) return { [value instanceof sdk.Player ? "player" : "instance"]: value.name };
  if (value instanceof sdk.CFrame) return { cframe: Object.values(value).flatMap(Object.values) };
  const kind = Object.keys(SHAPES).find((it) => value instanceof SHAPES[it]);
  return kind ? { [kind]: Object.values(value) } : { table: mapEntries(value, toJson) };
}

function watch(game) {
  tell("arrived", game.place);
  for (const name of ["greeting", "note", "asked"])
    game.net.event(name).connect((...args) => tell("net", [name, toJson(args)]));
  game.chatted.connect((...line) => tell("chat", toJson(line)));
  game.playerJoined.connect((player) => tell("joined", player.name));
  game.playerLeft.connect((player) => tell("left", player.name));
  game.world.child("news").onClient.connect((...args) => tell("fired", toJson(args)));
  game.world.child("ask").onClientInvoke = async (list) => (list.length ? list : Promise.reject(new Error("no luck")));
  game.world.child("stage").childRemoved.connect((child) => tell("removed", [child.name, child.outOfRange]));
  game.world.child("stage").childAdded.connect((child) => {
    tell("added", child.name);
    child.changed.connect((property) => tell("changed", property));
    child.attributeChanged.connect((name) => tell("attribute", name));
  });
}

async function join({ gateway, name, token, place, data }) {
  let last;
  client = new sdk.Client({ gateway, name, token, place, data });
  client.arrived.connect(watch);
  client.closed.connect((cause) => tell("closed", [cause?.code ?? "", cause?.code === "KICKED" ? cause.message : ""]));
  client.undelivered.connect((all) =>
    tell(
      "undelivered",
      all.map((it) => [it.kind, it.isLost]),
    ),
  );
  client.statusChanged.connect((status) => {
    if (status === "resuming" || (last === "resuming" && status === "playing")) tell("link", status === "playing");
    last = status;
  });
  await client.connect().catch((error) => Promise.reject(new Error(error.code)));
}

async function obey(order) {
  const [game, args] = [client?.game, fromJson(order.args ?? [])];
  const target = (order.path ?? []).reduce((above, step) => above?.find(step), game?.world);
  return {
    join: () => join(order),
    servers: async () => (await sdk.listServers(order.gateway)).map((it) => it.place),
    fire: () => target.fireServer(...args),
    invoke: () => target.invokeServer(...args),
    net: () => game.net.send(order.name, ...args),
    chat: () => game.chat(order.text),
    property: () => [target.get(order.name)],
    attribute: () => [target.getAttribute(order.name)],
    children: () => target.children().map((it) => it.name),
    drawn: () => [game.interpolated(target).position],
    time: () => [game.serverTime()],
    leave: () => client.leave(),
  }[order.do]();
}

createInterface({ input: socket }).on("line", (line) =>
  obey(JSON.parse(line)).then(
    (results) => tell("reply", toJson(results ?? [])),
    (error) => tell("reply", { error: error.message }),
  ),
);

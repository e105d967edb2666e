export { Client, type ClientOptions, type Status } from "./client.js";
export { OutriggerError } from "./error.js";
export { Game, Net } from "./game.js";
export { type JoinOptions, type ServerListing, listServers } from "./gateway.js";
export { Instance, Player, type Properties } from "./instance.js";
export { CFrame, Color, Quat, UDim2, Vector2, Vector3, Vector4 } from "./math.js";
export { Remote, RemoteFunction } from "./remotes.js";
export { Signal } from "./signal.js";
export type { Value } from "./values.js";

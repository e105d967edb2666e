import NodeSocket from "ws";

export const Socket = NodeSocket as unknown as typeof WebSocket;

export const Socket: typeof WebSocket = WebSocket;

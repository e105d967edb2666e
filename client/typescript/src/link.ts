// Carries a visit over one WebSocket.

import { Socket } from "#socket";
import { OutriggerError } from "./error.js";
import type * as pb from "./generated/outrigger/v1/play.js";
import { type Visit, encodeFrame } from "./visit.js";

/** A server sends a status every three seconds, so a socket that is silent for this long is dead. */
const SILENCE = 7000;

export interface Listener {
  /** The server has answered. */
  onOpen(): void;
  onTick(tick: pb.ServerFrame): void;
}

/** Returns the server's goodbye, or nothing if the socket broke or `leave` was aborted. */
export function carry(
  visit: Visit,
  address: string,
  leave: AbortSignal,
  listener: Listener,
): Promise<pb.Goodbye | undefined> {
  const socket = new Socket(new URL("/play", address).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  return new Promise((resolve, reject) => {
    let isHeard = false;
    let silence = setTimeout(end, SILENCE);

    function end(goodbye?: pb.Goodbye): void {
      clearTimeout(silence);
      leave.removeEventListener("abort", part);
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.close();
      visit.disconnected();
      resolve(goodbye);
    }

    function part(_?: Event, goodbye?: pb.Goodbye): void {
      if (socket.readyState === socket.OPEN) socket.send(encodeFrame({ goodbye: true }));
      end(goodbye);
    }

    function hear(bytes: Uint8Array): void {
      clearTimeout(silence);
      silence = setTimeout(end, SILENCE);
      const frame = visit.receive(bytes, (reply) => socket.send(reply));
      if (frame?.goodbye) return part(undefined, frame.goodbye);
      if (!isHeard) listener.onOpen();
      isHeard = true;
      if (frame) listener.onTick(frame);
    }

    leave.addEventListener("abort", part);
    socket.onopen = () => socket.send(visit.hello());
    socket.onclose = () => end();
    // A close follows. Under Node, an error that nobody hears would end the process.
    socket.onerror = () => undefined;
    socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => {
      try {
        hear(new Uint8Array(data));
      } catch (error) {
        reject(new OutriggerError("MALFORMED", "the server sent what this client cannot read", { cause: error }));
        part();
      }
    };
  });
}

// The client's half of one visit, across the sockets that carry it, with no I/O.

import type { JoinResponse } from "./generated/outrigger/v1/gateway.js";
import * as pb from "./generated/outrigger/v1/play.js";

const PROTOCOL_VERSION = 1;
/** The server is told what has been read after this many bytes, so that it can let go of them. */
const ACK_BYTES = 64 << 10;
/** On a slow link the server's pings are stuck behind its other frames, and it has to hear from us all the same. */
const ACK_TIME = 3500;
const BACKLOG_BYTES = 16 << 20;

type Bytes = Uint8Array<ArrayBuffer>;

export function encodeFrame(fields: Partial<pb.ClientFrame>): Bytes {
  return pb.ClientFrame.encode({
    hello: undefined,
    tick: 0,
    messages: [],
    pong: 0,
    goodbye: false,
    received: 0,
    run: 0,
    ...fields,
  }).finish();
}

export class Visit {
  #resumeToken = "";
  /** The frames of a tick that is not yet whole. */
  #parts: pb.ServerFrame[] = [];
  /** The pieces of a frame that is not yet whole. */
  #pieces: Uint8Array[] = [];
  #received = 0;
  #acknowledgedAt = 0;
  #unacknowledgedBytes = 0;
  /** The frames after the `#acknowledged` ones. */
  readonly #kept: Bytes[] = [];
  #keptBytes = 0;
  #acknowledged = 0;
  /** Writes to the socket, once the server has said where to go on from. */
  #write: ((frame: Bytes) => void) | undefined;

  constructor(readonly seat: JoinResponse) {}

  /** The first frame of a new socket. */
  hello(): Bytes {
    const [resumeToken, received] = [this.#resumeToken, this.#received];
    const ticket = resumeToken ? "" : this.seat.ticket;
    return encodeFrame({
      hello: { protocolVersion: PROTOCOL_VERSION, ticket, resumable: true, takesPieces: true, resumeToken, received },
    });
  }

  disconnected(): void {
    this.#write = undefined;
  }

  /** Sends a frame with messages, now or after resuming. Returns whether the backlog is within its bound. */
  send(fields: Partial<pb.ClientFrame>): boolean {
    const frame = encodeFrame(fields);
    this.#kept.push(frame);
    this.#keptBytes += frame.length;
    this.#write?.(frame);
    return this.#keptBytes <= BACKLOG_BYTES;
  }

  /** Returns a whole tick or a goodbye, if this frame completes one. */
  receive(bytes: Uint8Array, write: (frame: Bytes) => void): pb.ServerFrame | undefined {
    let frame = pb.ServerFrame.decode(bytes);
    if (frame.goodbye) return frame;
    if (frame.status) return void this.#takeStatus(frame.status, write);
    this.#received++;
    this.#unacknowledgedBytes += bytes.length;
    const isOverdue = performance.now() - this.#acknowledgedAt >= ACK_TIME;
    if (this.#unacknowledgedBytes >= ACK_BYTES || isOverdue) this.#acknowledge(0, write);
    if (frame.piece.length > 0) {
      this.#pieces.push(frame.piece);
      if (!frame.isLastPiece) return undefined;
      frame = pb.ServerFrame.decode(join(this.#pieces.splice(0)));
    }
    this.#parts.push(frame);
    return frame.tick ? merge(this.#parts.splice(0), frame) : undefined;
  }

  #takeStatus(status: pb.Status, write: (frame: Bytes) => void): void {
    this.#resumeToken ||= status.resumeToken;
    for (const frame of this.#kept.splice(0, status.received - this.#acknowledged)) this.#keptBytes -= frame.length;
    this.#acknowledged = status.received;
    this.#acknowledge(status.ping, write);
    if (!this.#write) for (const frame of this.#kept) write(frame);
    this.#write = write;
  }

  #acknowledge(pong: number, write: (frame: Bytes) => void): void {
    this.#unacknowledgedBytes = 0;
    this.#acknowledgedAt = performance.now();
    write(encodeFrame({ pong, received: this.#received }));
  }
}

function join(pieces: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    whole.set(piece, offset);
    offset += piece.length;
  }
  return whole;
}

function merge(parts: pb.ServerFrame[], last: pb.ServerFrame): pb.ServerFrame {
  return {
    ...last,
    handled: Math.max(...parts.map((part) => part.handled)),
    welcome: parts.find((part) => part.welcome)?.welcome,
    added: parts.flatMap((part) => part.added),
    moved: parts.flatMap((part) => part.moved),
    columns: parts.flatMap((part) => part.columns),
    poses: parts.flatMap((part) => part.poses),
    outOfRange: parts.flatMap((part) => part.outOfRange),
    removed: parts.flatMap((part) => part.removed),
    messages: parts.flatMap((part) => part.messages),
  };
}

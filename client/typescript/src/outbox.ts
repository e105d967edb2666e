// Gathers what is sent in one turn of the event loop into frames.
//
// Each frame is stamped as a tick of its own, and holds no more of a remote's messages than a tick may.
// So a burst waits its turn on the server, and none of it is dropped for its rate.

import { OutriggerError } from "./error.js";
import * as pb from "./generated/outrigger/v1/play.js";
import type { Values } from "./generated/outrigger/v1/value.js";
import type { Instance } from "./instance.js";
import { Receipts, type Sent } from "./receipts.js";
import { type Value, encodeAll } from "./values.js";

const PER_REMOTE = 6;
const MAX_MESSAGES = 1024;
/** Of a frame's 64 KiB, this leaves room for each message's tag and length. */
const MAX_BYTES = 56 << 10;

export type Post = (frame: { tick: number; messages: pb.Message[] }) => void;

export class Outbox {
  isClosed = false;
  readonly receipts = new Receipts();
  #tick = 0;
  #messages: pb.Message[] = [];
  #bytes = 0;
  readonly #counts = new Map<number, number>();
  readonly #post: Post;
  readonly #lookup: (id: number) => Instance | undefined;

  constructor(post: Post, lookup: (id: number) => Instance | undefined) {
    [this.#post, this.#lookup] = [post, lookup];
  }

  encode(args: readonly Value[], maxValues?: number): Values {
    return encodeAll(args, this.#lookup, maxValues);
  }

  /** `sent` describes it, if the game is to be told should it not arrive. */
  send(kind: NonNullable<pb.Message["kind"]>, remote?: number, sent?: Sent): void {
    if (this.isClosed) throw new OutriggerError("CANCELLED", "the player has left this server: use client.game");
    const bytes = pb.Message.encode({ kind }).finish().length;
    const isFull = this.#messages.length === MAX_MESSAGES || this.#bytes + bytes > MAX_BYTES;
    if (isFull || (remote && this.#counts.get(remote) === PER_REMOTE)) this.flush();
    if (this.#messages.push({ kind }) === 1) queueMicrotask(() => this.flush());
    if (remote) this.#counts.set(remote, (this.#counts.get(remote) ?? 0) + 1);
    this.#bytes += bytes;
    this.receipts.send(sent);
  }

  flush(): void {
    if (this.#messages.length) this.#post({ tick: ++this.#tick, messages: this.#messages });
    [this.#messages, this.#bytes] = [[], 0];
    this.#counts.clear();
  }
}

// Calls in both directions. Each one that is made ends, with an answer or with an error.

import type * as pb from "./generated/outrigger/v1/play.js";
import type { Instance } from "./instance.js";
import type { Outbox } from "./outbox.js";
import { type Value, checkAccepts } from "./values.js";

/** `setTimeout` fires at once for anything longer. */
const LONGEST_TIMEOUT = 2 ** 31 - 1;
const MAX_ERROR_LENGTH = 1024;

export class Calls {
  readonly #waiting = new Map<number, (outcome: Value[] | string) => void>();
  readonly #outbox: Outbox;
  #lastId = 0;

  constructor(outbox: Outbox) {
    this.#outbox = outbox;
  }

  make(remote: Instance, args: Value[]): Promise<Value[]> {
    const gone = `the remote "${remote.name}" is destroyed`;
    if (remote.destroyed) throw new Error(gone);
    const encoded = this.#outbox.encode(args, remote.get("maxValues"));
    const [id, seconds] = [++this.#lastId, remote.get("timeout")];
    checkAccepts(remote.get("accepts"), encoded);
    this.#outbox.send({ $case: "call", value: { remote: remote.id, id, args: encoded } }, remote.id);
    return new Promise((resolve, reject) => {
      const giveUp = (): void => this.finish(id, `the call timed out after ${seconds} s`);
      const timer = seconds > 0 ? setTimeout(giveUp, Math.min(1000 * seconds, LONGEST_TIMEOUT)) : undefined;
      // An answer in the same tick still counts.
      const unwatch = remote.destroying.connect(() => queueMicrotask(() => this.finish(id, gone)));
      this.#waiting.set(id, (outcome) => {
        clearTimeout(timer);
        unwatch();
        if (typeof outcome === "string") reject(new Error(outcome));
        else resolve(outcome);
      });
    });
  }

  finish(id: number, outcome: Value[] | string): void {
    this.#waiting.get(id)?.(outcome);
    this.#waiting.delete(id);
  }

  failAll(why: string): void {
    for (const id of this.#waiting.keys()) this.finish(id, why);
  }

  async answer(call: number, maxValues: number | undefined, handle: () => Value[] | Promise<Value[]>): Promise<void> {
    let outcome: pb.Answer["outcome"];
    try {
      const results = await handle();
      if (!Array.isArray(results)) throw new TypeError("onClientInvoke must return a list of results");
      outcome = { $case: "results", value: this.#outbox.encode(results, maxValues) };
    } catch (error) {
      const message = error instanceof Error ? error.message : String(error);
      outcome = { $case: "error", value: message.slice(0, MAX_ERROR_LENGTH) };
    }
    if (!this.#outbox.isClosed) this.#outbox.send({ $case: "answer", value: { call, outcome } });
  }
}

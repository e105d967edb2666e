import type { Calls } from "./calls.js";
import { Instance } from "./instance.js";
import type { Outbox } from "./outbox.js";
import { Mailbox, type Signal } from "./signal.js";
import { type Value, checkAccepts } from "./values.js";

/** A `Remote` or an `UnreliableRemote`. `Args` is your word for what its `accepts` says. */
export class Remote<Args extends Value[] = Value[]> extends Instance {
  readonly #mailbox = new Mailbox<Args>();
  /** Up to 64 messages wait for the first handler. */
  readonly onClient: Signal<Args> = this.#mailbox;
  readonly #outbox: Outbox;

  /** @internal */
  constructor(id: number, className: string, outbox: Outbox) {
    super(id, className);
    this.#outbox = outbox;
  }

  /** How many messages came before the first handler, beyond those that waited for it. */
  get dropped(): number {
    return this.#mailbox.dropped;
  }

  fireServer(...args: Args): void {
    if (this.destroyed) throw new Error(`the remote "${this.name}" is destroyed`);
    const encoded = this.#outbox.encode(args, this.get("maxValues"));
    checkAccepts(this.get("accepts"), encoded);
    const sent =
      this.className === "Remote" ? { kind: "remote" as const, name: this.getFullName(), args: encoded } : undefined;
    this.#outbox.send({ $case: "fire", value: { remote: this.id, args: encoded } }, this.id, sent);
  }
}

export class RemoteFunction<Args extends Value[] = Value[], Results extends Value[] = Value[]> extends Instance {
  /** Answers the server's calls, with a list of results. What it throws, the server is told. */
  onClientInvoke: ((...args: Args) => Value[] | Promise<Value[]>) | undefined;
  readonly #calls: Calls;

  /** @internal */
  constructor(id: number, className: string, calls: Calls) {
    super(id, className);
    this.#calls = calls;
  }

  /** Gives all that the server's handler returned, as a list. */
  async invokeServer(...args: Args): Promise<Results> {
    return (await this.#calls.make(this, args)) as Results;
  }
}

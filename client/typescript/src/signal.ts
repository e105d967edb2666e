type Handler<Args extends unknown[]> = (...args: Args) => unknown;

/** Something that happens again and again. Handlers run at once, oldest first. */
export class Signal<Args extends unknown[] = []> {
  readonly #connections = new Set<{ handler: Handler<Args> }>();

  /** Returns what disconnects the handler. */
  connect(handler: Handler<Args>): () => void {
    const connection = { handler };
    this.#connections.add(connection);
    return () => void this.#connections.delete(connection);
  }

  once(handler: Handler<Args>): () => void {
    const disconnect = this.connect((...args) => {
      disconnect();
      return handler(...args);
    });
    return disconnect;
  }

  /** The arguments of the next firing. */
  wait(): Promise<Args> {
    return new Promise((resolve) => this.once((...args) => resolve(args)));
  }

  /**
   * A handler's error surfaces as any uncaught one does, and stops neither the rest nor the tick.
   * @internal
   */
  fire(...args: Args): void {
    for (const connection of [...this.#connections]) {
      try {
        if (this.#connections.has(connection)) connection.handler(...args);
      } catch (error) {
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }
}

const MAX_EARLY = 64;

/** A signal that keeps what comes before its first handler, who may have had to wait for its owner. */
export class Mailbox<Args extends unknown[]> extends Signal<Args> {
  /** How many came early, and found no room. */
  dropped = 0;
  #early: Args[] | undefined = [];
  #isOpen = false;

  override connect(handler: Handler<Args>): () => void {
    if (!this.#isOpen) queueMicrotask(() => this.#empty());
    this.#isOpen = true;
    return super.connect(handler);
  }

  /** @internal */
  override fire(...args: Args): void {
    if (this.#isOpen) {
      this.#empty();
      super.fire(...args);
    } else if (this.#early && this.#early.length < MAX_EARLY) {
      this.#early.push(args);
    } else {
      this.dropped++;
    }
  }

  #empty(): void {
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const args of early) super.fire(...args);
  }
}

// Works out which reliable messages may not have reached the game, when a player's time on a server ends.

import type { Values } from "./generated/outrigger/v1/value.js";
import { type Value, decodeAll } from "./values.js";

/** A remote is named by its path, such as `world.shop.buy`. Instances among the `args` have become `undefined`. */
type Message<Args> = { kind: "chat"; args: [text: string] } | { kind: "net" | "remote"; name: string; args: Args };

/** Its arguments are as they were encoded, since the game may go on to change its own. */
export type Sent = Message<Values>;

export type Undelivered = Message<Value[]> & {
  /** Whether it is known not to have arrived, so that sending it again cannot repeat it. */
  isLost: boolean;
};

export class Receipts {
  #sent = 0;
  /** Each with how many messages were sent before it. */
  readonly #unconfirmed: [earlier: number, message: Sent][] = [];
  /** While there is no socket, how many had been sent when it broke. */
  #sentWithLink: number | undefined;

  /** Takes every message. One that is not described is only counted. */
  send(message: Sent | undefined): void {
    if (message) this.#unconfirmed.push([this.#sent, message]);
    this.#sent++;
  }

  confirm(handled: number): void {
    const left = this.#unconfirmed.findIndex(([earlier]) => earlier >= handled);
    this.#unconfirmed.splice(0, left < 0 ? Infinity : left);
  }

  setLinked(isLinked: boolean): void {
    this.#sentWithLink = isLinked ? undefined : (this.#sentWithLink ?? this.#sent);
  }

  /** Takes the goodbye's count, if there was one. */
  end(handled: number | undefined): Undelivered[] {
    this.confirm(handled ?? 0);
    const lostFrom = handled ?? this.#sentWithLink ?? Infinity;
    return this.#unconfirmed.splice(0).map(([earlier, message]) => ({
      ...(message.kind === "chat" ? message : { ...message, args: decodeAll(message.args, () => undefined) }),
      isLost: earlier >= lostFrom,
    }));
  }
}

// Finds a seat through whichever gateway answers, and paces the attempts.

import { OutriggerError } from "./error.js";
import { type JoinOptions, join, withScheme } from "./gateway.js";
import type { JoinResponse } from "./generated/outrigger/v1/gateway.js";

const FIRST_DELAY = 100;
const LONGEST_DELAY = 1000;
/** How long a first join goes on trying. */
const PATIENCE = 15_000;
/** What no later attempt could change. */
const FINAL = ["UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND", "INVALID_ARGUMENT", "FAILED_PRECONDITION"];

export class Joiner {
  /** A player who has lost a server takes any other, and waits out whatever may pass. */
  hasPlayed = false;
  readonly #options: JoinOptions;
  readonly #gateways: string[];
  readonly #leave: AbortSignal;
  #delay = FIRST_DELAY;

  constructor(gateways: string[], options: JoinOptions, leave: AbortSignal) {
    this.#gateways = gateways.map(withScheme);
    [this.#options, this.#leave] = [options, leave];
    if (options.name !== undefined) options.guestKey ??= crypto.getRandomValues(new Uint32Array(8)).join();
  }

  get gateway(): string {
    return this.#gateways[0] ?? "";
  }

  /** Gives nothing if the player leaves first. */
  async join(): Promise<JoinResponse | undefined> {
    const [options, deadline] = [this.#options, performance.now() + PATIENCE];
    while (!this.#leave.aborted) {
      try {
        const seat = await join(this.gateway, options, this.#leave);
        delete options.serverId;
        return seat;
      } catch (error) {
        if (this.#leave.aborted) break;
        const code = error instanceof OutriggerError ? error.code : "";
        const isParticular = Boolean(options.place ?? options.filter);
        if (this.hasPlayed && isParticular && ["NOT_FOUND", "PERMISSION_DENIED"].includes(code)) {
          options.place = options.filter = undefined;
        } else if (this.hasPlayed ? FINAL.includes(code) : code !== "UNAVAILABLE" || performance.now() > deadline) {
          throw error;
        }
      }
      await this.backOff();
    }
    return undefined;
  }

  /** Waits longer each time, unevenly so that clients do not return in step, and moves to the next gateway. */
  async backOff(): Promise<void> {
    if (this.#leave.aborted) return;
    this.#gateways.push(...this.#gateways.splice(0, 1));
    await new Promise((resolve) => setTimeout(resolve, (this.#delay * (1 + Math.random())) / 2));
    this.#delay = Math.min(LONGEST_DELAY, 2 * this.#delay);
  }

  resetDelay(): void {
    this.#delay = FIRST_DELAY;
  }
}

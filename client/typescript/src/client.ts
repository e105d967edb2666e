import { OutriggerError } from "./error.js";
import { Game } from "./game.js";
import type { JoinOptions } from "./gateway.js";
import type { JoinResponse } from "./generated/outrigger/v1/gateway.js";
import * as pb from "./generated/outrigger/v1/play.js";
import { Joiner } from "./joiner.js";
import { carry } from "./link.js";
import type { Undelivered } from "./receipts.js";
import { Visit } from "./visit.js";
import { Signal } from "./signal.js";

const RESUME_TIME = 15_000;

const Reason = pb.Goodbye_Reason;
const WORTH_GOING_ON: pb.Goodbye_Reason[] = [
  Reason.REASON_TRANSFERRED,
  Reason.REASON_SERVER_CLOSED,
  Reason.REASON_BAD_TICKET,
];

export interface ClientOptions extends JoinOptions {
  /** The URL of a gateway's port for players, or of several. */
  gateway: string | string[];
}

/** While it is `resuming`, what you send is kept, and the {@link Game} stays the same. */
export type Status = "joining" | "playing" | "resuming" | "closed";

/** Keeps one player in the fleet, through dropped connections, transfers and deploys. */
export class Client {
  /** The player is on a server: the first, or a later one. Its messages follow once the handlers have run. */
  readonly arrived = new Signal<[game: Game]>();
  readonly statusChanged = new Signal<[status: Status]>();
  /** As a {@link Game} ends: the reliable messages sent through it that may not have arrived, oldest first. */
  readonly undelivered = new Signal<[messages: Undelivered[]]>();
  /** The end, with the cause unless that was {@link leave}. */
  readonly closed = new Signal<[cause: Error | undefined]>();

  readonly #joiner: Joiner;
  readonly #leave = new AbortController();
  #status: Status | undefined;
  #game: Game | undefined;

  constructor({ gateway, ...options }: ClientOptions) {
    this.#joiner = new Joiner([gateway].flat(), options, this.#leave.signal);
  }

  get status(): Status {
    return this.#status ?? "closed";
  }

  /** The game on the current server, if the player is on one. */
  get game(): Game | undefined {
    return this.#game;
  }

  /** Gives the first server's game. To follow the player to later ones, use {@link arrived}. */
  connect(): Promise<Game> {
    if (this.#status) throw new Error("a client connects only once");
    return new Promise((resolve, reject) => {
      const close = (cause: Error | undefined): void => {
        this.#endGame();
        this.#setStatus("closed");
        reject(cause ?? new OutriggerError("CANCELLED", "left before arriving"));
        this.closed.fire(cause);
      };
      this.arrived.once(resolve);
      this.#run().then(
        () => close(this.#leave.signal.reason instanceof OutriggerError ? this.#leave.signal.reason : undefined),
        close,
      );
    });
  }

  /** Sends what is queued, and says goodbye. */
  leave(): void {
    this.#game?.flush();
    this.#leave.abort();
  }

  async #run(): Promise<void> {
    let seat: JoinResponse | undefined;
    while (!this.#leave.signal.aborted) {
      this.#setStatus("joining");
      seat ??= await this.#joiner.join();
      const goodbye = seat && (await this.#seeOut(new Visit(seat)));
      this.#endGame(goodbye?.handled);
      if (goodbye && !WORTH_GOING_ON.includes(goodbye.reason)) {
        const [name = "UNKNOWN"] = Object.entries(Reason).find(([, reason]) => reason === goodbye.reason) ?? [];
        throw new OutriggerError(name.replace("REASON_", ""), goodbye.detail);
      }
      seat = goodbye?.transfer;
      if (!seat) await this.#joiner.backOff();
    }
  }

  /** Carries a visit over one socket after another, until it ends or cannot be resumed in time. */
  async #seeOut(visit: Visit): Promise<pb.Goodbye | undefined> {
    let deadline = performance.now() + RESUME_TIME;
    for (let attempt = 0; !this.#leave.signal.aborted && performance.now() < deadline; attempt++) {
      // A gateway can relay to any node, and knows whether that node is gone.
      const address = (attempt % 2 === 0 && visit.seat.url) || this.#joiner.gateway;
      const goodbye = await carry(visit, address, this.#leave.signal, {
        onOpen: () => {
          this.#joiner.resetDelay();
          deadline = Infinity;
          if (this.#game) this.#setStatus("playing");
        },
        onTick: (tick) => this.#take(tick, visit),
      });
      if (goodbye || this.#leave.signal.aborted) return goodbye;
      if (this.#game) this.#setStatus("resuming");
      if (deadline === Infinity) deadline = performance.now() + RESUME_TIME;
      else await this.#joiner.backOff();
    }
    return undefined;
  }

  #take(tick: pb.ServerFrame, visit: Visit): void {
    const { welcome } = tick;
    if (welcome) {
      this.#endGame();
      this.#game = new Game(welcome, tick, (frame) => {
        if (visit.send({ ...frame, run: welcome.run })) return;
        this.#leave.abort(new OutriggerError("FLOODING", "more was sent than the server could take"));
      });
      this.#joiner.hasPlayed = true;
      this.#setStatus("playing");
      this.arrived.fire(this.#game);
    }
    this.#game?.take(tick);
  }

  #endGame(handled?: number): void {
    const game = this.#game;
    this.#game = undefined;
    game?.end();
    const undelivered = game?.receipts.end(handled) ?? [];
    if (undelivered.length) this.undelivered.fire(undelivered);
  }

  #setStatus(status: Status): void {
    this.#game?.receipts.setLinked(status === "playing");
    if (this.#status !== status) this.statusChanged.fire((this.#status = status));
  }
}

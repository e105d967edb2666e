import { Calls } from "./calls.js";
import type * as pb from "./generated/outrigger/v1/play.js";
import type { Values } from "./generated/outrigger/v1/value.js";
import { Instance, Player } from "./instance.js";
import type { CFrame } from "./math.js";
import { Mirror } from "./mirror.js";
import { Outbox, type Post } from "./outbox.js";
import type { Receipts } from "./receipts.js";
import { Remote, RemoteFunction } from "./remotes.js";
import { Mailbox, Signal } from "./signal.js";
import { Smoothing } from "./smoothing.js";
import { type Value, decodeAll } from "./values.js";

const MAX_CHARS = 1024;

function checkLength(what: string, text: string): void {
  if (text.length > 2 * MAX_CHARS || [...text].length > MAX_CHARS) {
    throw new RangeError(`${what} is too long: the limit is ${MAX_CHARS} characters`);
  }
}

/** Named messages, which Luau sends with `Net.SendToPlayer` and hears with `Net.AddEvent`. */
export class Net {
  readonly #signals = new Map<string, Signal<Value[]>>();
  readonly #outbox: Outbox;

  /** @internal */
  constructor(outbox: Outbox) {
    this.#outbox = outbox;
  }

  send(name: string, ...args: Value[]): void {
    checkLength("an event's name", name);
    const value = { name, args: this.#outbox.encode(args), resource: "", resourceRun: 0 };
    this.#outbox.send({ $case: "netEvent", value }, undefined, { kind: "net", name, args: value.args });
  }

  event<Args extends Value[] = Value[]>(name: string): Signal<Args> {
    if (!this.#signals.has(name)) this.#signals.set(name, new Mailbox());
    return this.#signals.get(name) as Signal<Value[]> as unknown as Signal<Args>;
  }

  /** @internal */
  hear(name: string, args: Value[], isFirstTick: boolean): void {
    // Whoever awaits `connect` has had no chance to listen yet.
    (isFirstTick ? this.event(name) : this.#signals.get(name))?.fire(...args);
  }
}

/** The game as it is on one server. Each server that the player arrives at gives a new one. */
export class Game {
  readonly serverId: string;
  readonly place: string;
  /** The server's ticks a second. */
  readonly tickRate: number;
  readonly world: Instance;
  readonly localPlayer: Player;
  readonly net: Net;
  readonly playerJoined = new Signal<[player: Player]>();
  readonly playerLeft = new Signal<[player: Player]>();
  /** A line of chat. The server's own have no speaker. */
  readonly chatted: Signal<[speaker: Player | undefined, text: string]> = new Mailbox();
  /** An uncaught error in the server's scripts, under `outrigger dev`. */
  readonly scriptError = new Signal<[message: string]>();
  /** After each of the server's ticks in which it had something to say. */
  readonly updated = new Signal<[tick: number]>();
  /** The player is no longer on this server. Everything in its tree is then destroyed. */
  readonly ended = new Signal();
  readonly #mirror: Mirror;
  readonly #outbox: Outbox;
  readonly #calls: Calls;
  readonly #smoothing: Smoothing;

  /** @internal */
  constructor(welcome: pb.Welcome, first: pb.ServerFrame, post: Post) {
    ({ serverId: this.serverId, place: this.place, tickRate: this.tickRate } = welcome);
    this.#mirror = new Mirror(welcome, (id, className) => this.#make(id, className));
    this.#outbox = new Outbox(post, this.#mirror.lookup);
    [this.#calls, this.net] = [new Calls(this.#outbox), new Net(this.#outbox)];
    this.#smoothing = new Smoothing(this.tickRate);
    this.#smoothing.hear(first.timeMs);
    this.#mirror.apply(first);
    [this.world, this.localPlayer] = [this.#mirror.world, this.#mirror.lookup(welcome.player) as Player];
    this.#mirror.players.childAdded.connect((player) => this.playerJoined.fire(player as Player));
    this.#mirror.players.childRemoved.connect((player) => this.playerLeft.fire(player as Player));
  }

  players(): readonly Player[] {
    return this.#mirror.players.children() as readonly Player[];
  }

  /** The names of the resources that are running. */
  resources(): string[] {
    return this.#mirror.resources.children().map((resource) => resource.name);
  }

  /** The server's Unix time in seconds. */
  serverTime(): number {
    return this.#smoothing.serverTime();
  }

  /** Where to draw a part now, so that it moves smoothly between the server's ticks. */
  interpolated(part: Instance): CFrame {
    return this.#smoothing.interpolated(part);
  }

  chat(text: string): void {
    checkLength("a chat line", text);
    this.#outbox.send({ $case: "chat", value: { text, player: 0 } }, undefined, { kind: "chat", args: [text] });
  }

  /** @internal */
  take(tick: pb.ServerFrame): void {
    this.receipts.confirm(tick.handled);
    if (!tick.welcome) {
      this.#smoothing.hear(tick.timeMs);
      this.#mirror.apply(tick);
    }
    for (const message of tick.messages) this.#hear(message, Boolean(tick.welcome));
    this.updated.fire(tick.tick);
  }

  /** @internal */
  get receipts(): Receipts {
    return this.#outbox.receipts;
  }

  /** @internal */
  flush(): void {
    this.#outbox.flush();
  }

  /** @internal */
  end(): void {
    this.#outbox.isClosed = true;
    this.#calls.failAll("the player has left the server");
    this.ended.fire();
    this.#mirror.clear();
  }

  #make(id: number, className: string): Instance {
    if (className === "RemoteFunction") return new RemoteFunction(id, className, this.#calls);
    if (className.endsWith("Remote")) return new Remote(id, className, this.#outbox);
    return className === "Player" ? new Player(id, className) : new Instance(id, className);
  }

  #hear({ kind }: pb.Message, isFirstTick: boolean): void {
    const { lookup } = this.#mirror;
    const values = (args: Values | undefined): Value[] => decodeAll(args, lookup);
    switch (kind?.$case) {
      case "fire":
        return (lookup(kind.value.remote) as Remote | undefined)?.onClient.fire(...values(kind.value.args));
      case "call": {
        const remote = lookup(kind.value.remote) as RemoteFunction | undefined;
        return void this.#calls.answer(kind.value.id, remote?.get("maxValues"), () => {
          const handler = remote?.onClientInvoke;
          if (!handler) throw new Error("nothing is assigned to onClientInvoke");
          return handler(...values(kind.value.args));
        });
      }
      case "answer": {
        const { call, outcome } = kind.value;
        return this.#calls.finish(call, outcome?.$case === "error" ? outcome.value : values(outcome?.value));
      }
      case "netEvent":
        return this.net.hear(kind.value.name, values(kind.value.args), isFirstTick);
      case "chat":
        return this.chatted.fire(lookup(kind.value.player) as Player | undefined, kind.value.text);
      case "scriptError":
        return this.scriptError.fire(kind.value);
      default:
    }
  }
}

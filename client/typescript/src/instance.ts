import type { Color, Quat, Vector3 } from "./math.js";
import { Signal } from "./signal.js";
import type { Value } from "./values.js";

/** What {@link Instance.get} gives for each property of the classes that have it. */
export interface Properties {
  position: Vector3;
  rotation: Quat;
  size: Vector3;
  color: Color;
  /** The id of the player whose body this is. */
  owner: string;
  health: number;
  maxHealth: number;
  value: Value;
  markedJumps: number;
  accepts: string;
  maxValues: number;
  timeout: number;
  id: string;
  netId: number;
  character: Instance | undefined;
}

/** A value that may refer to instances is a function, so that it reads as they are now. */
export type Slot = Value | (() => Value);
type Kind<T> = abstract new (...args: never[]) => T;

function read(slot: Slot): Value {
  return typeof slot === "function" ? slot() : slot;
}

/** One instance in the mirror of the server's tree. Only the server changes it. */
export class Instance {
  readonly changed = new Signal<[property: string]>();
  readonly attributeChanged = new Signal<[name: string]>();
  /** A subtree arrives whole, with one of these for its top. */
  readonly childAdded = new Signal<[child: Instance]>();
  readonly childRemoved = new Signal<[child: Instance]>();
  /** It is about to be destroyed, hidden or left behind, and can still be read. */
  readonly destroying = new Signal();
  /** Whether it is being removed, or was, only for being too far away. It then comes back as a new instance. */
  outOfRange = false;

  /** @internal */
  readonly properties = new Map<string, Slot>();
  /** @internal */
  readonly attributes = new Map<string, Slot>();
  #parent: Instance | undefined;
  #order = 0;
  #isDestroyed = false;
  readonly #children = new Set<Instance>();
  #sorted: readonly Instance[] | undefined;

  constructor(
    /** Its number on this server. */
    readonly id: number,
    readonly className: string,
  ) {}

  get name(): string {
    return read(this.properties.get("name")) as string;
  }

  get parent(): Instance | undefined {
    return this.#parent;
  }

  get destroyed(): boolean {
    return this.#isDestroyed;
  }

  get<Name extends keyof Properties>(property: Name): Properties[Name] {
    if (!this.properties.has(property)) throw new TypeError(`${this.className} has no property "${property}"`);
    return read(this.properties.get(property)) as Properties[Name];
  }

  getAttribute(name: string): Value {
    return read(this.attributes.get(name));
  }

  getAttributes(): Record<string, Value> {
    return Object.fromEntries([...this.attributes].map(([name, slot]) => [name, read(slot)]));
  }

  /** Its path from the top, such as `world.dock.crate`. */
  getFullName(): string {
    const names = [this.name];
    for (let above = this.parent; above; above = above.parent) names.push(above.name);
    return names.reverse().join(".");
  }

  isA(className: string): boolean {
    return className === this.className || (className === "Part" && this.className === "Character");
  }

  children(): readonly Instance[] {
    return (this.#sorted ??= Object.freeze([...this.#children].sort((a, b) => a.#order - b.#order)));
  }

  descendants(): Instance[] {
    const found: Instance[] = [];
    for (const waiting = [...this.children()].reverse(); waiting.length;) {
      const next = waiting.pop() as Instance;
      found.push(next);
      for (const child of [...next.children()].reverse()) waiting.push(child);
    }
    return found;
  }

  /** The first child of that name, and of that kind if one is given. */
  find<T extends Instance = Instance>(name: string, kind?: Kind<T>): T | undefined {
    return this.children().find((child): child is T => child.name === name && child instanceof (kind ?? Instance));
  }

  /** As {@link find}, for a child that must be there. */
  child<T extends Instance = Instance>(name: string, kind?: Kind<T>): T {
    const found = this.find(name, kind);
    if (!found) throw new Error(`${this.name} has no child "${name}"${kind ? " of that kind" : ""}`);
    return found;
  }

  /** Gives `undefined` if this instance is destroyed first. */
  async waitForChild<T extends Instance = Instance>(name: string, kind?: Kind<T>): Promise<T | undefined> {
    while (!this.destroyed && !this.find(name, kind)) {
      let wake = (): void => undefined;
      const signals = [this.childAdded, this.destroying, ...this.children().map((child) => child.changed)];
      const disconnects = signals.map((signal) => signal.connect(() => wake()));
      await new Promise<void>((resolve) => (wake = resolve));
      for (const disconnect of disconnects) disconnect();
    }
    return this.find(name, kind);
  }

  /** @internal */
  place(parent: Instance | undefined, order = 0): void {
    if (this.#parent) {
      this.#parent.#children.delete(this);
      this.#parent.#sorted = undefined;
    }
    [this.#parent, this.#order] = [parent, order];
    if (parent) {
      parent.#children.add(this);
      parent.#sorted = undefined;
    }
  }

  /** @internal */
  destroy(): void {
    this.place(undefined);
    this.#isDestroyed = true;
  }
}

export class Player extends Instance {
  /** The same on every server. */
  get playerId(): string {
    return this.get("id");
  }

  get character(): Instance | undefined {
    return this.get("character");
  }
}

// Applies a server's ticks to the tree, and then tells its instances' listeners.

import type * as pb from "./generated/outrigger/v1/play.js";
import { Instance, type Slot } from "./instance.js";
import { Quat, Vector3 } from "./math.js";
import { Poses } from "./poses.js";
import { decode } from "./values.js";

type Make = (id: number, className: string) => Instance;
type Notice = () => void;

export class Mirror {
  readonly #instances = new Map<number, Instance>();
  readonly lookup = (id: number): Instance | undefined => this.#instances.get(id);
  readonly world = this.#root(1, "World", "world");
  readonly players = this.#root(2, "Folder", "players");
  readonly resources = this.#root(3, "Folder", "resources");
  readonly #defaults = new Map<string, [string, Slot][]>();
  readonly #make: Make;
  readonly #poses: Poses;

  constructor(welcome: pb.Welcome, make: Make) {
    [this.#make, this.#poses] = [make, new Poses(welcome)];
    for (const { name, defaults } of welcome.classes) {
      this.#defaults.set(
        name,
        [...defaults].map(([property, value]) => [property, decode(value, this.lookup)]),
      );
    }
  }

  /** What is going is announced first, while it can still be read, and then what has come. */
  apply(tick: pb.ServerFrame): void {
    this.#poses.expand(tick);
    const added = new Set(tick.added.map((entry) => this.#add(entry)));
    const notices = [...tick.added, ...tick.moved].flatMap((link) => this.#place(link, added));
    for (const column of tick.columns) this.#write(column, added, notices);
    const find = (ids: number[]): Instance[] => ids.flatMap((id) => this.lookup(id) ?? []);
    for (const instance of find(tick.outOfRange)) instance.outOfRange = true;
    this.#remove(find([...tick.removed, ...tick.outOfRange]));
    for (const notice of notices) notice();
  }

  /** Destroys everything, since the player has left the server. */
  clear(): void {
    this.#remove([...this.#instances.values()]);
  }

  #root(id: number, className: string, name: string): Instance {
    const root = new Instance(id, className);
    root.properties.set("name", name);
    this.#instances.set(id, root);
    return root;
  }

  #add({ id, className, name }: pb.Added): Instance {
    const instance = this.#make(id, className);
    for (const [property, value] of this.#defaults.get(className) ?? []) instance.properties.set(property, value);
    instance.properties.set("name", name);
    this.#instances.set(id, instance);
    return instance;
  }

  #place({ id, parent, order }: pb.Moved, added: Set<Instance>): Notice[] {
    const [child, to] = [this.lookup(id), this.lookup(parent)];
    if (!child || !to) throw new Error("the server placed an instance that it had not sent");
    const from = child.parent;
    child.place(to, order || id);
    if (from === to || (added.has(child) && added.has(to))) return [];
    return [() => from?.childRemoved.fire(child), () => to.childAdded.fire(child)];
  }

  #write(column: pb.Column, added: Set<Instance>, notices: Notice[]): void {
    const { name, attribute } = column;
    const count = column.numbers.length + column.vec3s.length / 3 + column.quats.length / 4 + column.values.length;
    if (count !== column.instances.length) throw new Error("a column has more or fewer values than instances");
    column.instances.forEach((id, index) => {
      const instance = this.lookup(id);
      if (!instance) return;
      const [slots, slot] = [attribute ? instance.attributes : instance.properties, this.#slot(column, index)];
      if (attribute && slot === undefined) slots.delete(name);
      else slots.set(name, slot);
      if (!added.has(instance))
        notices.push(() => (attribute ? instance.attributeChanged : instance.changed).fire(name));
    });
  }

  #slot({ numbers, vec3s, quats, values }: pb.Column, index: number): Slot {
    if (numbers.length) return numbers[index];
    if (vec3s.length) return new Vector3(...(vec3s.slice(3 * index, 3 * index + 3) as [number, number, number]));
    if (quats.length) return new Quat(...quats.slice(4 * index, 4 * index + 4));
    const wire = values[index];
    return wire?.kind && (() => decode(wire, this.lookup));
  }

  #remove(instances: Instance[]): void {
    const doomed = new Set(instances);
    const tops = instances.flatMap((child) =>
      child.parent && !doomed.has(child.parent) ? { child, from: child.parent } : [],
    );
    for (const instance of instances) instance.destroying.fire();
    for (const instance of instances) {
      instance.destroy();
      this.#instances.delete(instance.id);
    }
    for (const { child, from } of tops) from.childRemoved.fire(child);
  }
}

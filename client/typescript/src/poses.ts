// Turns the short forms of a place with `position_precision` into ordinary columns.

import { BinaryReader } from "@bufbuild/protobuf/wire";
import type * as pb from "./generated/outrigger/v1/play.js";

type Steps = [x: number, y: number, z: number];

const YAW_STEPS = 65536;
const TILT_STEPS = 511;

function column(name: string): pb.Column {
  return { name, property: 0, attribute: false, instances: [], numbers: [], vec3s: [], quats: [], values: [] };
}

function yaw(steps: number): number[] {
  const half = (steps / YAW_STEPS) * Math.PI;
  return [0, Math.sin(half), 0, Math.cos(half)];
}

function smallestThree(largest: number, steps: number[]): number[] {
  const parts = steps.map((count) => (count / TILT_STEPS) * Math.SQRT1_2);
  parts.splice(largest, 0, Math.sqrt(Math.max(0, 1 - Math.hypot(...parts) ** 2)));
  return parts;
}

function unpack(bits: number): number[] {
  return smallestThree(
    bits >>> 30,
    [20, 10, 0].map((shift) => ((bits >>> shift) & 1023) - TILT_STEPS),
  );
}

function tilt(last: number[], nextStep: () => number): number[] {
  const largest = last.indexOf(Math.max(...last));
  const others = last.filter((_, index) => index !== largest);
  return smallestThree(
    largest,
    others.map((part) => Math.round(part * Math.SQRT2 * TILT_STEPS) + nextStep()),
  );
}

export class Poses {
  /** Where each part is on the grid, and how it is turned. */
  readonly #places = new Map<number, Steps>();
  readonly #rotations = new Map<number, number[]>();
  readonly #precision: number;
  readonly #properties: string[];

  constructor(welcome: pb.Welcome) {
    [this.#precision, this.#properties] = [welcome.positionPrecision, welcome.properties];
  }

  expand(tick: pb.ServerFrame): void {
    if (!this.#precision) return;
    for (const it of tick.columns) {
      it.name ||= this.#properties[it.property - 1] ?? "";
      if (it.property && !it.name) throw new Error("the server named a property that its welcome lacks");
      if (it.name === "rotation" && !it.attribute) {
        it.instances.forEach((id, index) => this.#rotations.set(id, it.quats.slice(4 * index, 4 * index + 4)));
      }
      if (it.name !== "position" || it.attribute) continue;
      const steps = it.vec3s.map((value) => Math.round(value / this.#precision));
      it.instances.forEach((id, index) => this.#places.set(id, steps.slice(3 * index, 3 * index + 3) as Steps));
    }
    const [positions, rotations] = [column("position"), column("rotation")];
    for (const run of tick.poses) this.#read(run, positions, rotations);
    tick.columns.push(positions, rotations);
    for (const id of [...tick.removed, ...tick.outOfRange]) {
      this.#places.delete(id);
      this.#rotations.delete(id);
    }
  }

  #read(run: Uint8Array, positions: pb.Column, rotations: pb.Column): void {
    const [reader, view] = [new BinaryReader(run), new DataView(run.buffer, run.byteOffset, run.length)];
    const [byte, signed] = [(): number => view.getUint8(reader.pos++), (): number => view.getInt8(reader.pos++)];
    for (let id = 0; reader.pos < reader.len;) {
      const head = Number(reader.uint64());
      const [place, turn] = [(head % 16) >> 2, head % 4];
      id += Math.floor(head / 16);
      if (place) {
        const by: Steps = place === 1 ? [signed(), 0, signed()] : [reader.sint32(), reader.sint32(), reader.sint32()];
        const [x, y, z] = (place < 3 && this.#places.get(id)) || [0, 0, 0];
        const steps: Steps = [x + by[0], y + by[1], z + by[2]];
        this.#places.set(id, steps);
        positions.instances.push(id);
        positions.vec3s.push(...steps.map((count) => Math.fround(count * this.#precision)));
      }
      if (turn) {
        const last = this.#rotations.get(id) ?? [0, 0, 0, 1];
        const rotation =
          turn === 1 ? yaw(byte() + 256 * byte()) : turn === 2 ? unpack(reader.fixed32()) : tilt(last, signed);
        this.#rotations.set(id, rotation);
        rotations.instances.push(id);
        rotations.quats.push(...rotation);
      }
    }
  }
}

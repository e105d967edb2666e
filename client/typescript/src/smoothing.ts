// Guesses the server's time, and draws parts a little behind it, between two of their poses. Times are in seconds.

import type { Instance } from "./instance.js";
import { CFrame, Quat, Vector3 } from "./math.js";

/** How fast the guess falls back while no update confirms it, in case the clocks drift or the route changes. */
const DRIFT = 0.005;
/** How long it takes to forget half of how late an update has been. */
const HALF_LIFE = 10;
const MAX_LATENESS = 0.5;
/** Drawing allows for so many times that, and this much more. */
const HEADROOM = 1.25;
const SPARE = 0.01;
/** How much faster or slower than real time the drawn time may run, and how far it may be out before it jumps. */
const STRETCH = 0.1;
const MAX_ERROR = 1;
const KEPT_SECONDS = 2;
/** A part that has not moved for this many ticks has been at rest. */
const RESTING_TICKS = 1.5;

interface Sample {
  time: number;
  pose: CFrame;
  jumps: number;
}

const now = (): number => performance.now() / 1000;

function blend({ position: a, rotation: p }: CFrame, { position: b, rotation: q }: CFrame, share: number): CFrame {
  const mix = (from: number, to: number): number => from + (to - from) * share;
  const sign = p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w < 0 ? -1 : 1;
  const parts = (["x", "y", "z", "w"] as const).map((key) => mix(p[key], sign * q[key]));
  const rotation = new Quat(...parts.map((part) => part / (Math.hypot(...parts) || 1)));
  return new CFrame(new Vector3(mix(a.x, b.x), mix(a.y, b.y), mix(a.z, b.z)), rotation);
}

export class Smoothing {
  /** Only for the parts that have been asked about. Each is oldest first. */
  readonly #tracks = new WeakMap<Instance, Sample[]>();
  readonly #period: number;
  /** The server's time at its last update, and ours when that came. */
  #time = 0;
  #heardAt = now();
  /** The server's time less ours, going by the quickest update. */
  #offset = -Infinity;
  #lateness = 0;
  #drawn = { at: 0, offset: Infinity };

  constructor(tickRate: number) {
    this.#period = 1 / tickRate;
  }

  /** Call it before the update is applied. */
  hear(timeMs: number): void {
    if (!timeMs) return;
    const passed = now() - this.#heardAt;
    [this.#time, this.#heardAt] = [timeMs / 1000, now()];
    const offset = this.#time - this.#heardAt;
    this.#offset = Math.max(offset, this.#offset - DRIFT * passed);
    const remembered = this.#lateness * 0.5 ** (passed / HALF_LIFE);
    this.#lateness = Math.max(remembered, Math.min(this.#offset - offset, MAX_LATENESS));
  }

  serverTime(): number {
    return now() + this.#offset;
  }

  interpolated(part: Instance): CFrame {
    const [track, time] = [this.#tracks.get(part) ?? this.#follow(part), this.#drawnTime()];
    const next = track.findIndex((sample) => sample.time > time);
    const [from, to] = [track.at(next > 0 ? next - 1 : next) as Sample, track[next]];
    return next > 0 && to?.jumps === from.jumps
      ? blend(from.pose, to.pose, (time - from.time) / (to.time - from.time))
      : from.pose;
  }

  #follow(part: Instance): Sample[] {
    const sample = (): Sample => {
      const pose = new CFrame(part.get("position"), part.get("rotation"));
      return { time: this.#time, pose, jumps: part.get("markedJumps") };
    };
    const track = [sample()];
    part.changed.connect((property) => {
      if (!["position", "rotation", "markedJumps"].includes(property)) return;
      const last = track.at(-1) as Sample;
      if (this.#time <= last.time) track.pop();
      if (this.#time - last.time > RESTING_TICKS * this.#period)
        track.push({ ...last, time: this.#time - this.#period });
      track.push(sample());
      while ((track[1]?.time ?? Infinity) < this.#time - KEPT_SECONDS) track.shift();
    });
    this.#tracks.set(part, track);
    return track;
  }

  /** It is far enough behind for the next update to have come, however late updates have lately been. */
  #drawnTime(): number {
    const [at, wanted] = [now(), this.#offset - this.#period - HEADROOM * this.#lateness - SPARE];
    const [error, most] = [wanted - this.#drawn.offset, STRETCH * (at - this.#drawn.at)];
    const offset = Math.abs(error) < MAX_ERROR ? this.#drawn.offset + Math.max(-most, Math.min(error, most)) : wanted;
    this.#drawn = { at, offset };
    return at + offset;
  }
}

// Values to and from the wire. What a server would refuse is an error here, where it is sent.

import * as pb from "./generated/outrigger/v1/value.js";
import { Instance, Player } from "./instance.js";
import { CFrame, Color, Quat, UDim2, Vector2, Vector3, Vector4 } from "./math.js";

/** What may cross. `nil` arrives as `undefined`, and an empty table as `[]`. */
export type Value =
  | undefined
  | null
  | boolean
  | number
  | string
  | Uint8Array
  | Vector2
  | Vector3
  | Vector4
  | Quat
  | CFrame
  | Color
  | UDim2
  | Instance
  | Value[]
  | { [key: string]: Value };

const MAX_ARGUMENTS = 16;
const MAX_LEVELS = 8;
const MAX_VALUES = 256;
const MAX_BYTES = 32 << 10;

type Lookup = (id: number) => Instance | undefined;
type Kind = NonNullable<pb.Value["kind"]>;

export function decode({ kind }: pb.Value, lookup: Lookup): Value {
  switch (kind?.$case) {
    case "vec2":
      return new Vector2(kind.value.x, kind.value.y);
    case "vec3":
      return vector(kind.value);
    case "vec4":
      return new Vector4(kind.value.x, kind.value.y, kind.value.z, kind.value.w);
    case "quat":
      return quat(kind.value);
    case "cframe":
      return new CFrame(vector(kind.value.position), quat(kind.value.rotation));
    case "color":
      return new Color(kind.value.r, kind.value.g, kind.value.b, kind.value.a);
    case "udim2":
      return new UDim2(kind.value.xScale, kind.value.xOffset, kind.value.yScale, kind.value.yOffset);
    case "instance":
    case "player":
      return lookup(kind.value);
    case "list":
      return decodeAll(kind.value, lookup);
    case "table":
      return Object.fromEntries([...kind.value.entries].map(([key, item]) => [key, decode(item, lookup)]));
    case "buffer":
      return new Uint8Array(kind.value);
    default:
      return kind?.value;
  }
}

export function decodeAll(list: pb.Values | undefined, lookup: Lookup): Value[] {
  return list?.values.map((value) => decode(value, lookup)) ?? [];
}

function vector(wire: pb.Vec3 = { x: 0, y: 0, z: 0 }): Vector3 {
  return new Vector3(wire.x, wire.y, wire.z);
}

function quat(wire?: pb.Quat): Quat {
  return new Quat(wire?.x, wire?.y, wire?.z, wire?.w);
}

export function encodeAll(args: readonly Value[], lookup: Lookup, maxValues = MAX_VALUES): pb.Values {
  if (args.length > MAX_ARGUMENTS) throw new RangeError(`too many arguments: the limit is ${MAX_ARGUMENTS}`);
  let count = 0;

  function encode(value: Value, path: string, level: number): pb.Value {
    if (++count > maxValues) throw new RangeError(`too many values: the limit is ${maxValues}`);
    if (value === undefined || value === null) return { kind: undefined };
    if (value instanceof Instance) {
      // After a move to another server, the same id is some other instance's.
      const id = lookup(value.id) === value ? value.id : 0;
      return { kind: { $case: value instanceof Player ? "player" : "instance", value: id } };
    }
    const kind = leaf(value, path);
    if (kind) return { kind };
    if (level === MAX_LEVELS) throw new RangeError(`${path}: nested too deep: the limit is ${MAX_LEVELS} levels`);
    if (Array.isArray(value)) {
      const values = Array.from(value, (item, index) => encode(item, `${path}[${index}]`, level + 1));
      if (values.some((item) => !item.kind)) throw new TypeError(`${path}: a list cannot hold null or undefined`);
      return { kind: { $case: "list", value: { values } } };
    }
    if (![Object.prototype, null].includes(Object.getPrototypeOf(value) as object | null)) {
      throw new TypeError(`${path}: a ${value.constructor.name} cannot be sent`);
    }
    const present = Object.entries(value as Record<string, Value>).filter(([, item]) => item != null);
    const entries = new Map(present.map(([key, item]) => [key, encode(item, `${path}.${key}`, level + 1)]));
    return { kind: entries.size ? { $case: "table", value: { entries } } : { $case: "list", value: { values: [] } } };
  }

  const list = { values: args.map((arg, index) => encode(arg, `argument ${index + 1}`, 0)) };
  if (pb.Values.encode(list).finish().length > MAX_BYTES) throw new RangeError("too large: the limit is 32 KB");
  return list;
}

/** Anything but a table or an instance. */
function leaf(value: Value, path: string): Kind | undefined {
  const finite = <T extends object>(numbers: T, round: (number: number) => number = Number): T => {
    if (Object.values(numbers).every((number: number) => Number.isFinite(round(number)))) return numbers;
    throw new RangeError(`${path}: NaN and infinity cannot be sent`);
  };
  if (typeof value === "boolean") return { $case: "flag", value };
  if (typeof value === "number") return { $case: "number", ...finite({ value }) };
  if (typeof value === "string") return { $case: "text", value };
  if (value instanceof Uint8Array) return { $case: "buffer", value: new Uint8Array(value) };
  if (value instanceof Vector4) return { $case: "vec4", value: finite(value) };
  if (value instanceof Quat) return { $case: "quat", value: finite(value, Math.fround) };
  if (value instanceof Vector3) return { $case: "vec3", value: finite(value, Math.fround) };
  if (value instanceof Vector2) return { $case: "vec2", value: finite(value) };
  if (value instanceof Color) return { $case: "color", value: finite(value) };
  if (value instanceof UDim2) return { $case: "udim2", value: finite(value) };
  if (value instanceof CFrame) {
    const [position, rotation] = [finite(value.position, Math.fround), finite(value.rotation, Math.fround)];
    return { $case: "cframe", value: { position, rotation } };
  }
  return undefined;
}

/** Fails unless the arguments fit a remote's `accepts`, such as `vec3, number?`. */
export function checkAccepts(accepts: string, { values }: pb.Values): void {
  const wanted = accepts.replace(/\s/g, "").split(",").filter(Boolean);
  for (let index = 0; index < Math.max(wanted.length, values.length); index++) {
    const [want = "nil", kind] = [wanted[index], values[index]?.kind];
    const got = kind?.$case.replace("flag", "bool").replace("text", "string") ?? "nil";
    const isEmpty = kind?.$case === "list" && kind.value.values.length === 0;
    const fits =
      [got, `${got}?`].includes(want) || (isEmpty && want.startsWith("table")) || (!kind && want.endsWith("?"));
    if (!fits)
      throw new TypeError(`argument ${index + 1} must be ${want}, got ${got}: the remote accepts "${accepts}"`);
  }
}

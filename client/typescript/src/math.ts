// Luau's math types, as data. They have classes so that they can be told from tables.

export class Vector2 {
  constructor(
    readonly x: number,
    readonly y: number,
  ) {}
}

export class Vector3 {
  constructor(
    readonly x: number,
    readonly y: number,
    readonly z: number,
  ) {}
}

export class Vector4 {
  constructor(
    readonly x: number,
    readonly y: number,
    readonly z: number,
    readonly w: number,
  ) {}
}

export class Quat {
  constructor(
    readonly x = 0,
    readonly y = 0,
    readonly z = 0,
    readonly w = 1,
  ) {}
}

export class CFrame {
  constructor(
    readonly position: Vector3,
    readonly rotation = new Quat(),
  ) {}
}

/** Channels run from 0 to 1. */
export class Color {
  constructor(
    readonly r: number,
    readonly g: number,
    readonly b: number,
    readonly a = 1,
  ) {}
}

export class UDim2 {
  constructor(
    readonly xScale: number,
    readonly xOffset: number,
    readonly yScale: number,
    readonly yOffset: number,
  ) {}
}

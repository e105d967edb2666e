// The streamed world on Colyseus, which leaves it to the game to say what is in each `StateView`.

import { StateView, schema, t } from "@colyseus/schema";

const [SIDE, STEP, TICKS_EACH_WAY] = [886, 0.25, 200];
const [RADIUS, MARGIN, CELL] = [48, 1.1, 24];

const Part = schema({ x: t.float32(), y: t.float32(), z: t.float32() }, "Part");
const World = schema({ parts: t.map(Part).view() }, "StreamedWorld");

const cellOf = (x, z) => 1000 * Math.floor(x / CELL) + Math.floor(z / CELL);

export function stream(room, settings, tickMs) {
  const [cells, walkers, players] = [new Map(), [], []];
  const cell = (key) => cells.get(key) ?? cells.set(key, new Set()).get(key);
  const add = (margin, walks) => {
    const [x, z] = [0, 0].map(() => margin + Math.random() * (SIDE - 2 * margin));
    const angle = Math.random() * 2 * Math.PI;
    const entry = { part: new Part({ x, y: 0, z }), x, z, dx: STEP * Math.cos(angle), dz: STEP * Math.sin(angle) };
    room.state.parts.set(String(room.state.parts.size), entry.part);
    cell(cellOf(x, z)).add(entry);
    if (walks) walkers.push(entry);
    return entry;
  };

  const move = (entry, way) => {
    const from = cellOf(entry.x, entry.z);
    entry.part.x = entry.x += way * entry.dx;
    entry.part.z = entry.z += way * entry.dz;
    const to = cellOf(entry.x, entry.z);
    if (to !== from && cell(from).delete(entry)) cell(to).add(entry);
  };

  const look = ({ view, body, seen }) => {
    const square = (entry) => (entry.x - body.x) ** 2 + (entry.z - body.z) ** 2;
    for (const entry of seen) if (square(entry) > (MARGIN * RADIUS) ** 2 && seen.delete(entry)) view.remove(entry.part);
    for (let x = -RADIUS; x <= RADIUS; x += CELL) {
      for (let z = -RADIUS; z <= RADIUS; z += CELL) {
        for (const entry of cell(cellOf(body.x + x, body.z + z))) {
          if (square(entry) <= RADIUS ** 2 && !seen.has(entry) && seen.add(entry)) view.add(entry.part);
        }
      }
    }
  };

  room.state = new World();
  for (let index = 1; index <= settings.parts; index++) add(0, index % 10 === 0);
  room.onJoin = (client) => {
    client.view = new StateView();
    players.push({ view: client.view, body: add(100, true), seen: new Set() });
  };
  let tick = 0;
  room.patchRate = null;
  room.setSimulationInterval(() => {
    const way = Math.floor(tick++ / TICKS_EACH_WAY) % 2 ? -1 : 1;
    for (const entry of walkers) move(entry, way);
    players.forEach(look);
    room.broadcastPatch();
  }, tickMs);
}

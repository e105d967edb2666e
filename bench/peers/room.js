// The Colyseus side of the workloads with players. Its argument is the settings, as JSON.

import { Room, Server } from "@colyseus/core";
import { Encoder, schema, t } from "@colyseus/schema";
import { WebSocketTransport } from "@colyseus/ws-transport";
import { stream } from "./streaming.js";

const settings = JSON.parse(process.argv[2]);
const TICK_MS = 50;

// The default is too small for the whole state.
Encoder.BUFFER_SIZE = (settings.workload === "streaming" ? 8192 : 256) * 1024;

const Part = schema({ x: t.float32(), y: t.float32(), z: t.float32() }, "Part");
const World = schema({ parts: t.array(Part) }, "World");

class Bench extends Room {
  onCreate() {
    this[settings.workload]?.();
  }

  replication() {
    this.state = new World();
    for (let index = 0; index < settings.parts; index++) {
      this.state.parts.push(new Part({ x: index, y: 1, z: 1 }));
    }
    let moves = 0;
    // Patching in the tick, as its manual advises, sends each tick's changes in one patch.
    this.patchRate = null;
    this.setSimulationInterval(() => {
      for (let count = 0; count < settings.moving; count++) {
        const part = this.state.parts[moves++ % settings.parts];
        part.x = moves + 0.5;
        part.y = moves + 1.5;
        part.z = moves + 2.5;
      }
      this.broadcastPatch();
    }, TICK_MS);
  }

  streaming() {
    stream(this, settings, TICK_MS);
  }

  calls() {
    this.onMessage("echo", (client, message) => client.send("echo", message));
  }

  news() {
    let sent = 0;
    this.setSimulationInterval(() => {
      const messages = Array.from({ length: 10 }, () => [++sent, 1.5, 2.5, "hello there"]);
      if (settings.asArray) {
        this.broadcast("many", messages);
      } else {
        messages.forEach((each) => this.broadcast("news", each));
      }
    }, TICK_MS);
  }
}

const server = new Server({ transport: new WebSocketTransport(), greet: false });
server.define("bench", Bench);
await server.listen(settings.port, "127.0.0.1");

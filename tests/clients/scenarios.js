// What every client must do. docs/protocol.md explains the steps, and what a puppet is.

const join = (options = {}) => ({ order: { do: "join", ...(options.token ? {} : { name: "ann" }), ...options } });
const START = [join(), { hears: ["arrived", "main"] }, { hears: ["net", ["greeting", ["hello"]]] }];

const echo = (list) => ({ do: "invoke", path: ["echo"], args: [list] });
const note = (...args) => ({ do: "net", name: "note", args });
const news = (...args) => ({ do: "fire", path: ["news"], args });
const read = (what, path, name) => ({ do: what, path: ["stage", ...path], name });
const nest = (levels) => (levels ? [nest(levels - 1)] : 1);
const count = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const crosses = (...args) => [{ order: note(...args) }, { hears: ["net", ["note", args]] }];

const VALUES = [
  ["boolean", false],
  ["number", -0.1],
  ["string", "\ufeffé😀\n"],
  ["buffer", { buffer: [0, 255] }],
  ["Vector2", { vec2: [1, -2] }],
  ["Vector3", { vec3: [0, 2, 3.5] }],
  ["Vector4", { vec4: [1, 2, 3, 4] }],
  ["Quat", { quat: [0, 0.6, 0, 0.8] }],
  ["CFrame", { cframe: [1, 2, 3, 0.6, 0, 0, 0.8] }],
  ["Color", { color: [1, 0, 0.5, 0] }],
  ["UDim2", { udim2: [1, 2, 3, 4] }],
  ["Instance", { instance: "echo" }],
  ["Player", { player: "ann" }],
  ["table", [[], "", 0, 2 ** 53]],
  ["table", { table: { "": 1, size: { table: { values: true } } } }],
];
const values = VALUES.map(([, value]) => value);

const malformed = (...frame) => [...START, { link: { inject: frame } }, { hears: ["closed", ["MALFORMED", ""]] }];

export const scenarios = {
  "every kind of value crosses both ways": [
    ...START,
    { order: echo(values), gives: [values, VALUES.map(([kind]) => kind).join(" ")] },
    ...crosses(null, ...values),
    { order: news(1, []) },
    { hears: ["fired", [1, []]] },
  ],

  "what is at a limit crosses, and what is past it is refused where it is sent": [
    ...START,
    ...crosses(...count(0, 16)),
    { order: note(...count(0, 17)), fails: "the limit is 16" },
    ...crosses(nest(8)),
    { order: note(nest(9)), fails: "8 levels" },
    ...crosses(count(0, 255)),
    { order: note(count(0, 256)), fails: "the limit is 256" },
    ...crosses("x".repeat(32_700)),
    { order: note("x".repeat(32_800)), fails: "32 KB" },
    { order: note({ number: "nan" }), fails: "NaN" },
    { order: note([{ number: "infinity" }]), fails: "infinity" },
    { order: note([1, null]), fails: "list" },
    { order: news("1"), fails: "argument 1 must be number, got string" },
    { order: news(), fails: "argument 1 must be number, got nil" },
    { order: news(1, null, 2), fails: "argument 3" },
    { order: { do: "chat", text: "😀".repeat(1025) }, fails: "too long" },
    { order: { do: "net", name: "x".repeat(1025) }, fails: "too long" },
    { order: echo([count(0, 400)]), fails: "the limit is 256" },
    { server: "world.echo.maxValues = 500" },
    { order: echo([count(0, 400)]), eventually: [[count(0, 400)], "table"] },
  ],

  "the mirror follows the tree, and tells of each change": [
    ...START,
    {
      server: `local dock = stage:add("Part", { name = "dock", position = vec3(1, 2, 3) })
        dock:setAttribute("cargo", { "tea", player })
        dock:add("ObjectValue", { name = "sign", value = dock })
        dock:add("Folder", { name = "shed" })`,
    },
    { hears: ["added", "dock"] },
    { order: read("children", ["dock"]), gives: ["sign", "shed"] },
    { order: read("property", ["dock"], "position"), gives: [{ vec3: [1, 2, 3] }] },
    { order: read("property", ["dock"], "size"), gives: [{ vec3: [1, 1, 1] }] },
    { order: read("property", ["dock", "sign"], "value"), gives: [{ instance: "dock" }] },
    { order: read("attribute", ["dock"], "cargo"), gives: [["tea", { player: "ann" }]] },
    { server: `stage.dock.sign.parent = stage; stage.dock:setAttribute("cargo", nil); stage.dock.name = "pier"` },
    { hears: ["added", "sign"] },
    { hears: ["attribute", "cargo"] },
    { hears: ["changed", "name"] },
    { order: read("attribute", ["pier"], "cargo"), gives: [null] },
    { server: "stage.pier:setVisibleTo({})" },
    { hears: ["removed", ["pier", false]] },
    { order: read("property", ["sign"], "value"), gives: [null] },
    { order: read("children", []), gives: ["sign"] },
  ],

  "moves arrive on the grid and are drawn, and what is far away leaves": [
    ...START,
    { server: `stage:add("Part", { name = "cart", position = vec3(1.004, 2, -3) })` },
    { hears: ["added", "cart"] },
    ...[
      [
        [0.25, 2, -2.5],
        [0, 0.6, 0, 0.8],
      ],
      [
        [-300.13, 40, 7],
        [0.5, 0.7, -0.1, 0.5],
      ],
      [
        [-300.13, 41, 7],
        [0.4, 0.8, -0.2, 0.4],
      ],
    ].flatMap(([vec3, quat]) => [
      { server: `stage.cart.cframe = cframe(vec3(${vec3}), quat(${quat}))` },
      { order: read("property", ["cart"], "position"), eventually: [{ vec3 }] },
      { order: read("property", ["cart"], "rotation"), gives: [{ quat }], within: 0.002 },
      { order: read("drawn", ["cart"]), eventually: [{ vec3 }] },
    ]),
    { order: { do: "time" }, gives: () => [Date.now() / 1000], within: 10 },
    { server: "player.focus = vec3(900, 0, 0)" },
    { hears: ["removed", ["cart", true]] },
    { server: "player.focus = nil" },
    { hears: ["added", "cart"] },
    { server: "stage.cart.position += vec3(0.5, 0, 0) stage.cart.rotation = quat(0.5, 0.7, -0.1, 0.5)" },
    { order: read("property", ["cart"], "position"), eventually: [{ vec3: [-299.63, 41, 7] }] },
    { order: read("property", ["cart"], "rotation"), gives: [{ quat: [0.5, 0.7, -0.1, 0.5] }], within: 0.002 },
  ],

  "a part is drawn between its ticks' positions, unless it has jumped": [
    ...START,
    {
      server: `local glider, jumper = stage:add("Part", { name = "glider" }), stage:add("Part", { name = "jumper" })
        game.stepped:connect(function()
          glider.position, jumper.position = vec3(game.tick % 2, 0, 0), vec3(game.tick % 2, 0, 0)
          jumper:markJump()
        end)`,
    },
    { hears: ["added", "glider"] },
    { order: read("drawn", ["glider"]), eventually: [{ vec3: [0.5, 0, 0] }], within: 0.3 },
    { order: read("drawn", ["jumper"]), eventually: [{ vec3: [1, 0, 0] }] },
    ...count(0, 20).map(() => ({ order: read("drawn", ["jumper"]), isNot: [{ vec3: [0.5, 0, 0] }], within: 0.49 })),
  ],

  "calls are answered or fail, in both directions": [
    ...START,
    { order: echo([]), fails: "no luck" },
    { order: { do: "invoke", path: ["never"] }, fails: "timed out" },
    ...[
      ["{ 7, 'a' }", [true, 7, "a"]],
      ["{}", [false, "no luck"]],
    ].flatMap(([list, results]) => [
      { server: `Net.SendToPlayer(player, "asked", pcall(world.ask.invokeClient, world.ask, player, ${list}))` },
      { hears: ["net", ["asked", results]] },
    ]),
    {
      server:
        "world.never.timeout = 0; world.never.onServerInvoke = function() world.never:destroy(); task.wait(600) end",
    },
    { order: { do: "property", path: ["never"], name: "timeout" }, eventually: [0] },
    { order: { do: "invoke", path: ["never"] }, fails: "destroyed" },
  ],

  "servers are listed, and players and chat are heard": [
    { order: { do: "servers" }, gives: ["main", "main"] },
    join({ token: "good", data: "build 7" }),
    { hears: ["net", ["greeting", ["build 7"]]] },
    { order: { do: "chat", text: "😀".repeat(1024) } },
    { hears: ["chat", [{ player: "ann" }, "😀".repeat(1024)]] },
    { server: `Chat.Broadcast("all aboard")` },
    { hears: ["chat", [null, "all aboard"]] },
    { fleet: "visitor" },
    { hears: ["joined", "bob"] },
    { hears: ["left", "bob"] },
    { server: `game.players.leaving:connect(function(_, why) print("has gone:", why) end)` },
    { order: { do: "leave" } },
    { hears: ["closed", ["", ""]] },
    { logs: "has gone: left" },
  ],

  "a large snapshot arrives whole": [
    ...START,
    // That leaves one server to come back to.
    { fleet: "drain" },
    { hears: ["arrived", "main"] },
    {
      server: `for i = 1, 100 do stage:add("StringValue", { name = tostring(i), value = string.rep("x", 60000) }) end
        for _ = 1, 3000 do stage["1"]:add("Part") end`,
    },
    { order: read("children", []), eventually: count(1, 101).map(String) },
    { order: { do: "leave" } },
    { hears: ["closed", ["", ""]] },
    join(),
    { order: read("children", []), gives: count(1, 101).map(String) },
    { order: read("children", ["1"]), gives: Array(3000).fill("Part") },
    { order: read("property", ["100"], "value"), gives: ["x".repeat(60000)] },
  ],

  "a slow link carries a frame that takes longer than a dead link's silence": [
    ...START,
    { link: { bytesASecond: 32_000 } },
    { server: `stage:add("StringValue", { name = "large", value = string.rep("x", 320000) })` },
    { hears: ["added", "large"] },
    { order: read("property", ["large"], "value"), gives: ["x".repeat(320_000)] },
    ...crosses("still here"),
    { hasNotHeard: "link" },
  ],

  "a burst crosses once and in order, through cut links": [
    ...START,
    ...[0, 40].flatMap((first) => [
      ...count(first, first + 20).map((number) => ({ order: news(number) })),
      { link: "cut" },
      { hears: ["link", false] },
      ...count(first + 20, first + 40).map((number) => ({ order: news(number) })),
      { link: "mend" },
      { hears: ["link", true] },
    ]),
    ...count(0, 80).map((number) => ({ hears: ["fired", [number]] })),
    ...crosses("the end"),
    { hasNotHeard: "fired" },
    { hasNotHeard: "arrived" },
  ],

  "a link that goes silent is replaced": [
    ...START,
    { link: "hold" },
    { order: note("meanwhile") },
    { hears: ["link", false] },
    { hears: ["link", true] },
    { hears: ["net", ["note", ["meanwhile"]]] },
  ],

  "a transfer is followed": [
    ...START,
    { server: `task.wait(); game.fleet:transfer(player, { serverId = game.fleet:reserve("match"), data = 7 })` },
    { hears: ["arrived", "match"] },
    { hears: ["net", ["greeting", [7]]] },
    ...crosses("in the match"),
  ],

  "a drain moves the player": [
    ...START,
    { fleet: "drain" },
    { hears: ["arrived", "main"] },
    { hears: ["net", ["greeting", ["hello"]]] },
    ...crosses("on the other node"),
    { hasNotHeard: "closed" },
  ],

  "a reload starts a new game on the same link": [
    ...START,
    { fleet: "reload" },
    { hears: ["arrived", "main"] },
    { order: echo([1]), gives: [[1], "number"] },
    { hasNotHeard: "link" },
  ],

  "a kick says why, and what came after it is known to be lost": [
    ...START,
    { link: "hold" },
    { order: { do: "net", name: "bye" } },
    { order: news(1) },
    { order: { do: "chat", text: "too late" } },
    // The goodbye must outlast a client that is busy, as with loading a scene.
    { waits: 3 },
    { link: "release" },
    {
      hears: [
        "undelivered",
        [
          ["remote", true],
          ["chat", true],
        ],
      ],
    },
    { hears: ["closed", ["KICKED", "enough"]] },
  ],

  "an expired token is refused": [{ ...join({ token: "expired" }), fails: "UNAUTHENTICATED" }],
  "an unknown place is refused": [{ ...join({ place: "nowhere" }), fails: "NOT_FOUND" }],

  "a frame that is cut short ends the visit": malformed(0x12, 0x09, 0x08),
  "a frame that places an instance under one that was not sent ends the visit": malformed(8, 1, 0x1a, 4, 8, 1, 16, 99),
  "a frame with too few values in a column ends the visit": malformed(8, 1, 0x22, 6, 10, 1, 120, 0x1a, 1, 1),
  "a frame with a broken run of poses ends the visit": malformed(8, 1, 0x7a, 1, 0x14),
};

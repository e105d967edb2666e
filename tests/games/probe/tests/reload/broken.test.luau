-- After a reload whose script fails, the players wait for the next, and a removed place is emptied.

local probe = require("../probe")

local server = fleet:start()
local ann, bob = fleet:join("ann"), fleet:join("bob", { place = "trio" })
fleet:allowError("a slip")
fleet:reload({ ["server/main.luau"] = "error('a slip')" })
task.wait(30)
fleet:reload({ ["server/main.luau"] = "game.players.joined:connect(function(p) print('back', p.id) end)", ["game.toml"] = "" })
task.wait(1)
probe.has(probe.log(server), "back ann")
probe.same(ann:goodbye(), nil)
probe.same(bob:server(), server)

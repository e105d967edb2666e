-- A draining server takes back its own players, and nobody else.

local probe = require("../probe")

fleet:deploy({ ["game.toml"] = "drain_grace = '5m'" })
local closing, other = fleet:start(), fleet:start()
fleet:join("ann", { server = closing }):crash()
task.spawn(closing.drain, closing)
task.wait(1)
probe.has(select(2, pcall(fleet.join, fleet, "late", { server = closing })), "the server is closing")
probe.same(fleet:join("late"):server(), other)
local ann = fleet:join("ann", { server = closing })
probe.has(probe.log(closing), "leaving ann replaced; joined ann")
task.wait(290)
probe.same(ann:server(), closing)
task.wait(10)
probe.same(ann:server(), other)

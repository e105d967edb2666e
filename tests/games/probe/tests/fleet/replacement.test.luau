-- A standing server that closes itself is replaced, and what is done to the old one spares the new.

local probe = require("../probe")

local old = fleet:start()
local ann = fleet:join("ann")
fleet:deploy({ ["server/main.luau"] = "print('new')", ["game.toml"] = "tick_rate = 60" })
local ticks = ann:run(function()
	local before = game.tick
	task.wait(1)
	return game.tick - before
end)
assert(ticks == 20 or ticks == 21, `an old client ticked {ticks} times in a second`)
old:run(function() game:close() end)
task.wait(5)
local new = ann:server()
old:drain()
old:crash()
task.wait(60)
probe.same(#fleet:servers(), 1)
probe.same(ann:server(), new)
probe.same(probe.log(new), "new")

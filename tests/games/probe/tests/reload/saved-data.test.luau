-- The new scripts open a player's data as the old ones left it, however slow the database is.

local probe = require("../probe")

local script = [[game.players.joined:connect(function(player)
	local visits = player:session("visits", 0)
	visits.data += 1
	print(visits.data)
end)]]
fleet:deploy({ ["server/main.luau"] = script })
fleet:setStoreDelay(0.5)
local server, ann = fleet:start(), fleet:join("ann")
for _ = 1, 2 do
	task.wait(4)
	fleet:reload()
end
task.wait(4)
probe.same(probe.log(server), "1; 2; 3")
probe.has(select(2, pcall(fleet.write, fleet, "visits", "ann", 0)), "locked: ")
ann:leave()
task.wait(2)
probe.same(fleet:read("visits", "ann"), 3)

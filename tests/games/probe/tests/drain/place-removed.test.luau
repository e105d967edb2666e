-- An update that removes a place, or makes it private, moves the place's players to main.

local probe = require("../probe")

local players = { fleet:join("ann", { place = "trio" }), fleet:join("bob", { place = "refuge" }) }
fleet:deploy({ ["game.toml"] = "[places.trio]" })
local new = fleet:start()
for _, player in players do
	player:server():drain()
	probe.same(player:server(), new)
	probe.has(player:goodbye(), "transferred")
end

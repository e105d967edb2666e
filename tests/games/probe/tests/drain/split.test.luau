-- A crowd is split where it does not fit, and a private server empties into main.

local probe = require("../probe")

local draining, others = fleet:start(), { fleet:start(), fleet:start() }
local private = fleet:reserve("match", { players = { "invited" } })
fleet:setMaxServers(0)
for n, server in others do
	probe.crowd(`r{n}-`, 45, { server = server })
end
local players = probe.crowd("p", 8, { server = draining })
table.insert(players, fleet:join("invited", { server = private }))
draining:drain()
private:drain()
for _, player in players do
	assert(table.find(others, player:server()))
	probe.has(player:goodbye(), "transferred")
end

-- A party moves together, with data that only the servers see.

local probe = require("../probe")

local lobby = fleet:start()
local party = probe.crowd("p", 3, { claims = { role = "scout" } })
local match = fleet:reserve("match", { data = "dunes" })
probe.same(probe.transferAll(lobby, { serverId = match.id, data = "swordfish" }), nil)
task.wait(1)
for _, player in party do
	probe.same(player:server(), match)
	probe.same(probe.about(player), `{player.id} scout match swordfish dunes`)
	probe.has(probe.log(lobby), `leaving {player.id} transferred`)
	probe.same(player:run(function()
		return select(2, pcall(function() return game.players.localPlayer.transferData end))
	end) == "swordfish", false)
	probe.same(lobby:run(function(id) return game.fleet:find(id) end, player.id), match.id)
end

-- What a client gave as it joined follows it from server to server, and no client can read it.

local ann, bob = fleet:join("ann", { data = { build = 7 } }), fleet:join("bob")
local first = ann:server()
first:drain()
assert(ann:server() ~= first and bob:server() == ann:server())
assert(ann:server():run(function()
	return game.players:byId("ann").joinData.build == 7 and game.players:byId("bob").joinData == nil
end))
assert(not bob:run(function()
	return pcall(function()
		return game.players:byId("ann").joinData
	end)
end))
assert(string.find(select(2, pcall(fleet.join, fleet, "cat", { data = string.rep("x", 1024) })), "1 KB"))

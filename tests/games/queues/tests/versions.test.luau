-- Tickets meet only those of their own version, and by its rules, until all its servers are draining.

local queueing = require("./queueing")

local BASE = [[
	drain_grace = "30s"
	resources = []
	places.match = { resources = [], max_players = 6 }
	queues.duel = { place = "match", teams = 2, team_size = 1 }
]]
fleet:deploy({ ["game.toml"] = BASE .. 'queues.trios = { place = "match", teams = 2, team_size = 3 }' })
local old = fleet:start()
queueing.seat(old, "ann", "bob", "cat")
queueing.enter(old, "duel", "ann")
task.wait(1)

fleet:deploy({
	["game.toml"] = BASE .. [[
		queues.trios = { place = "match", teams = 3, team_size = 1 }
		queues.fresh = { place = "match", teams = 2, team_size = 1, accept = "server/friends.luau" }
	]],
	["server/friends.luau"] = "return function(match) return match.teams[1][1].data == match.teams[2][1].data end",
})
local new = fleet:start()
local function version(server)
	return server:run(function()
		return game.version
	end)
end
assert(version(old) ~= version(new) and #version(new) == 12)

queueing.seat(new, "dan", "a", "b", "c", "x", "y", "z")
queueing.enter(new, "duel", "dan")
for _, id in { "a", "b", "c" } do
	queueing.enter(new, "trios", id)
end
for id, data in { x = 1, y = 2, z = 1 } do
	queueing.enter(new, "fresh", id, { data = data })
end
task.wait(8)
queueing.expect(queueing.teams("ann") .. queueing.teams("dan"), "^waitingwaiting$")
queueing.expect(queueing.teams("a"), "^a | b | c$")
queueing.expect(queueing.teams("x"), "^x | z$")

queueing.enter(old, "duel", "bob")
task.wait(3)
queueing.expect(queueing.teams("ann"), "^ann | bob$")

queueing.enter(old, "duel", "cat")
task.spawn(old.drain, old)
task.wait(15)
queueing.expect(queueing.teams("cat"), "^cat | dan$")

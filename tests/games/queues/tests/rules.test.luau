local q = require("./queueing")
local expect = q.expect

local a, b = fleet:start(), fleet:start()
task.wait(2)

-- The oldest go first, only in their own pool, and within a second.
q.seat(a, "ann", "bob", "eve")
q.seat(b, "cat", "dan")
q.enter(a, "duel", "eve", { skill = 1500, pool = "us" })
q.enter(a, "duel", "ann", { skill = 1500, pool = "eu", data = { hero = "monk" } })
q.enter(a, "duel", "bob", { skill = 1900, pool = "eu" })
task.wait(1)
q.enter(b, "duel", "cat", { skill = 1590, pool = "eu" })
q.enter(b, "duel", "dan", { skill = 1501, pool = "eu" })
task.wait(1)
expect(q.teams("ann"), "^ann | cat$")
expect(q.status(a, "ann"), "^matched")
assert(q.players.cat:server():run(function()
	local tickets = game.reservedData.tickets
	return (tickets[1].data or tickets[2].data).hero == "monk" and game.reservedData.pool == "eu"
end))
local stats = a:run(function()
	task.wait(0.5)
	return game.fleet:queue("duel"):stats()
end)
assert(stats.tickets == 3 and stats.players == 3 and stats.longestWait > 2 and stats.typicalWait < 3)

-- The range widens, and a wait has an end.
task.wait(10)
expect(q.teams("bob"), "waiting")
task.wait(4)
expect(q.teams("bob"), "^bob | dan$")
task.wait(25)
expect(q.status(a, "eve"), "^timeout: no match was found in 40 s")

-- Parties stay whole, wherever their members are, and teams are even.
q.seat(a, "p1", "q1", "s1", "s2", "r1", "r2")
q.seat(b, "p2", "q2")
q.enter(a, "trios", { "p1", "p2" }, { skill = 10 })
q.enter(b, "trios", { "q1", "q2" }, { skill = 20 })
q.enter(a, "trios", { "r1", "r2" })
q.enter(a, "trios", "s1", { skill = 1 })
q.enter(b, "trios", "s2", { skill = 30 })
task.wait(1.5)
for _, id in { "p1", "p2", "q1", "q2", "s1", "s2" } do
	expect(q.teams(id), "^p1 p2 s2 | q1 q2 s1$")
end

-- A player is in one ticket or one match.
expect(q.join(b, "duel", "r2"), '^refused: "r2" is in a queue already')
expect(q.join(b, "duel", "p1"), '^refused: "p1" is in a match')
expect(q.join(a, "trios", { "eve", "nobody" }), "^unknown:")
assert(q.cancel(a, "r1"))
expect(q.status(a, "r1"), "^cancelled")
assert(not q.cancel(a, "p1"))

-- A queue settles for fewer.
q.enter(b, "loose", { "r1", "r2" })
q.enter(b, "loose", "eve")
task.wait(4)
expect(q.teams("eve"), "waiting")
task.wait(2.5)
expect(q.teams("eve"), "^eve | r1 r2$")

-- A running match's replacements come first.
q.seat(a, "x1", "x2", "x3", "x4")
local match = q.players.eve:server()
match:run(function()
	require("../server/tickets").seat = game.fleet:queue("loose"):backfill(2, 1)
end)
task.wait(1)
a:run(function()
	for index = 1, 4 do
		game.fleet:queue("loose"):join(game.players:byId(`x{index}`))
	end
end)
task.wait(2)
assert(q.players.x1:server() == match and q.teams("x2") == "waiting")
expect(q.status(match, "seat"), "^matched")
assert(match:run(function()
	return game.players:byId("x1").transferData.team
end) == 2)

-- The studio's function refuses matches, and its errors do too.
fleet:allowError("a bad clan")
q.seat(b, "c1", "c2", "c3", "c4")
for index, clan in { "red", "red", "bad", "blue" } do
	q.enter(b, 'picky "one"', `c{index}`, { data = { clan = clan } })
end
task.wait(1.5)
expect(q.teams("c4"), "^c1 | c4$")
expect(q.teams("c2"), "waiting")

for why, arguments in {
	["no queue"] = { "other", "c2" },
	["from 1 to 1 players"] = { "duel", { "c2", "c3" } },
	["from 1 to 3 players"] = { "trios", {} },
	["twice"] = { "trios", { "c2", "c2" } },
	["a player or an id"] = { "trios", 7 },
	["skill must be"] = { "duel", "c2", { skill = 0 / 0 } },
	["no option"] = { "duel", "c2", { skil = 1 } },
	["1 KB"] = { "duel", "c2", { data = string.rep("x", 1024) } },
} do
	expect(q.join(b, table.unpack(arguments)), why)
end

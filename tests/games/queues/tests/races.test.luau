local q = require("./queueing")
local expect = q.expect

local a, b = fleet:start(), fleet:start()
task.wait(2)

-- A match's server takes a second to open. Whoever backs out meanwhile, the other keeps their place.
for round, backOut in { q.cancel, function(_, id) q.players[id]:leave() end } do
	local first, quitter, later, last = `first{round}`, `quitter{round}`, `later{round}`, `last{round}`
	q.seat(a, first, later, last)
	q.seat(b, quitter)
	fleet:setStoreDelay(1)
	q.enter(a, "duel", first)
	q.enter(b, "duel", quitter)
	local lines = #fleet:logs()
	repeat
		task.wait()
	until string.find(table.concat(fleet:logs(), " ", lines + 1), "opening")
	backOut(b, quitter)
	fleet:setStoreDelay(0)
	task.wait(3)
	expect(q.status(b, quitter), if round == 1 then "^cancelled" else "^left")
	assert(#fleet:servers() == 1 + round, "the unused server has kept its slot")
	a:run(function(later, last)
		game.fleet:queue("duel"):join(later)
		require("../server/tickets")[last] = game.fleet:queue("duel"):join(last)
	end, later, last)
	task.wait(1)
	expect(q.teams(first), `^{first} | {later}$`)
	q.cancel(a, last)
end

-- A match that cannot start says why, and is tried again.
fleet:allowError("this place is broken")
q.seat(a, "ann", "bob")
q.enter(a, "doomed", "ann")
q.enter(a, "doomed", "bob")
task.wait(9)
expect(q.status(a, "ann"), "^waiting: %l+: ")
fleet:write("settings", "isMended", true)
task.wait(12)
expect(q.teams("ann"), "^ann | bob$")

-- A party ends with any of its members, and a dead server's ticket holds nobody.
local c = fleet:start()
q.seat(a, "cat", "dan")
q.seat(b, "eve")
q.enter(a, "trios", { "cat", "eve" })
q.players.eve:leave()
task.wait(1)
expect(q.status(a, "cat"), '^left: "eve" has left')
q.enter(c, "trios", { "cat", "dan" })
c:crash()
task.wait(10)
q.enter(a, "duel", "cat", { skill = 1000 })

-- A player whom a drain moves queues again, and has their place back.
local d = fleet:start()
q.seat(d, "old")
task.wait(2)
q.enter(d, "duel", "old", { pool = "drain" })
task.wait(1)
d:drain()
task.wait(5)
local now = q.players.old:server()
q.seat(now, "new1", "new2")
now:run(function()
	for _, id in { "new1", "new2", "old" } do
		game.fleet:queue("duel"):join(id, { pool = "drain" })
	end
end)
task.wait(1.5)
expect(q.teams("old"), "^new1 | old$")

local q = require("./queueing")
local expect = q.expect

local a = fleet:start()
task.wait(2)

-- An accept function that loops or waits holds up nobody else, and its refusals starve nobody.
fleet:allowError("accept function")
fleet:allowError("accept.luau")
for index, clan in { "loop", "loop", "slow", "slow" } do
	q.seat(a, `odd{index}`)
	q.enter(a, 'picky "one"', `odd{index}`, { pool = clan, data = { clan = clan } })
end
for index = 1, 21 do
	q.seat(a, `c{index}`)
	q.enter(a, 'picky "one"', `c{index}`, { data = { clan = if index == 21 then "blue" else "red" } })
end
task.wait(3)
assert(q.teams("c21") ~= "waiting" and q.teams("odd3") == "waiting")
for _, why in { "it cannot wait", "it ran out of time" } do
	expect(table.concat(fleet:logs()), why)
end

-- A stopped script's ticket ends with it.
q.seat(a, "res")
a:run(function()
	assert(Resources.Start("eager"))
	task.wait(1)
	assert(Resources.Stop("eager"))
	task.wait()
	game.fleet:queue("duel"):join("res"):cancel()
end)

-- A player whose link is broken is passed over.
q.seat(a, "ghost", "ann", "bob")
q.enter(a, "duel", "ghost")
task.wait(1)
q.players.ghost:crash()
task.wait(5)
q.enter(a, "duel", "ann")
q.enter(a, "duel", "bob")
task.wait(2)
expect(q.teams("ann"), "^ann | bob$")

-- A match that asks for more than it can seat gets no more, and takes nobody's turn.
local ids = {}
for index = 1, 12 do
	ids[index] = `t{index}`
	q.seat(a, ids[index])
end
for index = 1, 12 do
	q.enter(a, "trios", ids[index])
	if index == 6 then
		task.wait(2)
		q.players.t1:server():run(function()
			game.fleet:queue("trios"):backfill(1, 2)
		end)
	end
end
task.wait(2)
assert(q.teams("t7") ~= "waiting" and q.teams("t7") == q.teams("t12") and q.teams("t7") ~= q.teams("t1"))

local q = require("./queueing")
local expect = q.expect

local a, b = fleet:start(), fleet:start()
task.wait(2)

-- A member is moved to another server at each moment of their match's start. The party goes whole, or not at all.
local outcomes = {}
for moment = 0, 12 do
	local ann, bob, cat, dan, pool = `ann{moment}`, `bob{moment}`, `cat{moment}`, `dan{moment}`, { pool = `{moment}` }
	q.seat(a, ann, cat, dan)
	q.seat(b, bob)
	q.enter(a, "loose", { cat, dan }, pool)
	b:run(function(bob, to, delay)
		task.delay(delay, pcall, function()
			game.fleet:transfer(game.players:byId(bob), { serverId = to })
		end)
	end, bob, a.id, 0.1 + moment * 0.05)
	q.enter(a, "loose", { ann, bob }, pool)
	task.wait(4)
	assert(q.teams(ann) == q.teams(bob), `the party was split at step {moment}`)
	outcomes[string.match(q.status(a, ann), "^%l+")] = true
end
assert(outcomes.matched and outcomes.moved and not outcomes.left)

-- A party is swapped for as many single players.
a:run(function()
	local Teams = require("../services/.queues/teams")
	local strong, weak = { skill = 2000, size = 2 }, { skill = 1000, size = 1 }
	local teams = { { strong, strong }, { weak, weak, weak, weak } }
	Teams.balance(teams)
	assert(#teams[1] == 3 and #teams[2] == 3)
end)

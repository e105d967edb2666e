--!strict
-- A player collects coins, and no steering makes them faster than the rules allow.

local rules = require("@shared/rules")

local server = fleet:start()
local ann = fleet:join("ann")
task.wait(60)
assert(ann:run(function()
	return world.scores.ann.value
end) > 0)

ann:run(function()
	game.stepped:connect(function()
		world.steer:fireServer(vec3(1e6, 0, 0))
	end)
end)
local distance = server:run(function()
	local body = assert(game.players:list()[1].character)
	body.position = vec3(0, 0, 0)
	task.wait(1)
	return body.position.magnitude
end)
assert(distance > 0 and distance <= rules.speed * 1.01, `she ran {distance} m in a second`)

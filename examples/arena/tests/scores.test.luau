-- A score follows its player through a drain, and through a crash.

local function scoreOf(player: TestPlayer): number
	return player:run(function()
		return world.scores:waitForChild(game.players.localPlayer.id).value
	end)
end

local first = fleet:start()
local ann = fleet:join("ann")
first:run(function()
	world.scores.ann.value = 1000
end)
first:drain()
assert(ann:server() ~= first and scoreOf(ann) >= 1000)

fleet:start()
task.wait(6)
assert(ann:server()):crash()
task.wait(30)
assert(scoreOf(ann) >= 1000)

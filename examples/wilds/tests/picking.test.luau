--!strict
-- A player has only a small part of the forest, and finds mushrooms in it.

local rules = require("@shared/rules")

fleet:start()
local ann = fleet:join("ann")
task.wait(15)
local picked, seen = ann:run(function()
	return game.players.localPlayer:getAttribute("picked"), #world.trees:children()
end)
assert(picked > 0 and seen > 0 and seen < rules.trees / 50, `she picked {picked} among {seen} trees`)

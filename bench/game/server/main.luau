--!strict
-- The driver writes `shared/settings.luau`, which names one of the workloads beside this file.

local settings = require("@shared/settings")

-- The peers' players have no bodies either.
game.players.autoSpawn = false

if settings.workload ~= "idle" then
	require(`./{settings.workload}`)
end

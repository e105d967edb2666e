--!strict
-- `outrigger test` runs this against a simulated fleet. It passes by getting to its end.

local here, there = fleet:start(), fleet:start()
local ann = fleet:join("ann", { server = here })

-- Her client script rings as she arrives.
task.wait(1)

local rings = there:run(function()
	return world.rings.value
end)
assert(rings == 1, `the other server heard {rings} rings`)
assert(ann:server() == here)

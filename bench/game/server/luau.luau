--!strict
-- What a script pays to reach the engine, beside what Luau's own things cost. It prints nanoseconds.

local COUNT = 100_000
local STEP = vec3(1, 0, 0)

--- The quickest of several tries.
local function time(work: () -> ()): number
	local best = math.huge
	for _ = 1, 10 do
		task.wait()
		local began = os.clock()
		work()
		best = math.min(best, os.clock() - began)
	end
	return 1e9 * best / COUNT
end

local function moving(thing: any): number
	return time(function()
		for _ = 1, COUNT do
			thing.position += STEP
		end
	end)
end

local heard = 0
local function hear(count: number)
	heard += count
end
messaging:subscribe("topic", hear)

local part = moving(world:add("Part"))
local plain = moving({ position = STEP })
local publish = time(function()
	for _ = 1, COUNT do
		messaging:publishLocal("topic", 1)
	end
end)
local bare = time(function()
	for _ = 1, COUNT do
		coroutine.resume(coroutine.create(hear), 1)
	end
end)
assert(heard == 20 * COUNT, "a handler did not run")
print("done", part, plain, publish, bare)

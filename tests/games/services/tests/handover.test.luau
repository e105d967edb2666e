local old, caller = fleet:start(), fleet:start()
task.wait(3)

-- Calls each of many keys without pause, and notes the longest wait.
caller:run(function()
	local tally = require("../server/tally")
	for key = 1, 40 do
		task.spawn(function()
			for expected = 1, math.huge do
				local began = game:now()
				assert(service("log", `{key}`):addSlowly(expected) == expected)
				tally.longest = math.max(tally.longest, game:now() - began)
			end
		end)
	end
end)

local function longestWait(action)
	local function take()
		local tally = require("../server/tally")
		local longest = tally.longest
		tally.longest = 0
		return longest
	end
	task.wait(2)
	caller:run(take)
	action()
	task.wait(16)
	return caller:run(take)
end

local usual = longestWait(function() end)
local inDrain = longestWait(old.drain)
assert(inDrain > usual and inDrain < usual + 1, `{usual} {inDrain}`)

local new = fleet:start()
local inPause = longestWait(function()
	new:pause(12)
end)
assert(inPause > 6 and inPause < 10, `{inPause}`)
local inCrash = longestWait(new.crash)
assert(inCrash > 6 and inCrash < 10, `{inCrash}`)

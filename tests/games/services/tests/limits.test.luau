local calling = require("./calling")
local has = calling.has
local a, b = fleet:start(), fleet:start()
has(calling.from(a)("odd", "k", "misbehave", "flood"), "^failed: .*a call may make 10000 messages")

task.spawn(calling.from(a), "odd", "busy", "hop", 3)
local function crowd(count)
	local waiting, refusals = count, {}
	for _ = 1, count do
		task.spawn(function()
			local began = game:now()
			local ok, why = pcall(function()
				service("odd", "busy"):get()
			end)
			waiting -= 1
			if not ok then
				assert(game:now() - began < 1, "the refusal was slow")
				refusals[why] = (refusals[why] or 0) + 1
			end
		end)
	end
	while waiting > 0 do
		task.wait()
	end
	return refusals
end
task.wait(1)
local ofA
task.spawn(function()
	task.wait(0.5)
	ofA = a:run(crowd, 10)
end)
local ofB = b:run(crowd, 4100)
assert(ofB["busy: too many calls to services are waiting: the limit is 4096"] == 4)
assert(ofA['busy: 4096 calls are waiting for "busy" in the service "odd"'] == 10)

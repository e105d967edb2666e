-- The next server's client scripts hear of each message that the last server did not run, and of no other.

local probe = require("../probe")

local script = [[
	Event.Add("OnUndelivered", function(message)
		print(`undelivered {message.kind} {message.name} {message.args[1]} {message.args[2]} {message.isLost}`)
	end)
]]
fleet:deploy({ ["client/main.luau"] = script })
local first, second = fleet:start(), fleet:start()
local ann = fleet:join("ann", { server = first })

local function keepSending()
	task.spawn(function()
		for number = 1, math.huge do
			Net.Send("count", number, world)
			task.wait()
		end
	end)
end

local function numbersIn(pattern)
	local numbers = {}
	for _, line in fleet:logs() do
		table.insert(numbers, tonumber(line:match(pattern)) :: any)
	end
	return numbers
end

first:run(function(to)
	Net.AddEvent("count", function(number)
		print(`ran {number}`)
		if number == 30 then
			game.fleet:transfer({ Net.Sender() }, { serverId = to })
		end
	end)
end, second.id)
ann:run(keepSending)
task.wait(4)
probe.same(ann:server(), second)
local ran, lost = numbersIn("%] ran (%d+)"), numbersIn("undelivered net count (%d+) nil true")
assert(#lost > 0)
probe.same(lost[1], #ran + 1)
probe.same(lost[#lost], #ran + #lost)

ann:run(keepSending)
task.wait(3)
second:crash()
task.wait(30)
local unsure = numbersIn("undelivered net count (%d+) nil false")
assert(#unsure > 0 and unsure[1] > 30, #unsure)

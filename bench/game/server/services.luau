--!strict
-- Calls `services/counter.luau`. Which server does the asking is settled as in `ping.luau`.

local settings = require("@shared/settings")

local other = ""
messaging:subscribe("hello", function(id: string)
	other = if id ~= game.serverId then id else other
end)
messaging:handle("ping", function(number: number): number
	return number
end)
messaging:subscribe("ping", function(number: number, from: string)
	if from ~= game.serverId then
		messaging:publish("pong", number)
	end
end)
task.wait(settings.start - game:now())
messaging:publish("hello", game.serverId)
while other == "" and settings.measure ~= "crowd" do
	task.wait()
end

-- Each caller makes its next call as soon as it has an answer, and then the counts are added up.
local function throughput()
	local began, answered, counted, running = game:now() + settings.warmUp, 0, 0, settings.callers
	for _ = 1, settings.callers do
		task.spawn(function()
			while game:now() < began + settings.window do
				service("counter", `key {math.random(settings.keys)}`):add()
				answered += 1
				counted += if game:now() >= began then 1 else 0
			end
			running -= 1
		end)
	end
	while running > 0 do
		task.wait()
	end
	task.wait(1)
	local stored = 0
	for key = 1, settings.keys do
		stored += service("counter", `key {key}`):get()
	end
	print("done", counted / settings.window, answered, stored)
end

-- Takes turns at a topic's round trip, a request and a reading call, and gives the median of each.
local function latency()
	local waiting, times = coroutine.running(), { {}, {}, {} } :: { { number } }
	messaging:subscribe("pong", function()
		task.spawn(waiting)
	end)
	local ways: { () -> () } = {
		function()
			messaging:publish("ping", 1)
			coroutine.yield()
		end,
		function()
			messaging:request({ serverId = other }, "ping", 1)
		end,
		function()
			service("counter", `key {math.random(8)}`):get()
		end,
	}
	for _ = 1, settings.window * 20 // #ways do
		for index, way in ways do
			task.wait()
			local began = os.clock()
			way()
			table.insert(times[index], 1000 * (os.clock() - began))
		end
	end
	local medians = {}
	for index, all in times do
		table.sort(all)
		medians[index] = all[#all // 2 + 1]
	end
	print("done", table.unpack(medians))
end

-- Wakes many keys, each with a little data.
local function crowd()
	local last, running = 0, 500
	for _ = 1, running do
		task.spawn(function()
			while last < settings.keys do
				last += 1
				service("counter", `key {last}`):add()
			end
			running -= 1
		end)
	end
	while running > 0 do
		task.wait()
	end
	print("done", 0, 0, 0)
end

if settings.measure == "throughput" then
	throughput()
elseif settings.measure == "crowd" then
	crowd()
elseif other < game.serverId then
	print("done", 0, 0, 0)
else
	latency()
end

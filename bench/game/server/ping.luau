--!strict
-- `peers/ping.js` does the same work. The server with the lower id asks, and the other answers.

local settings = require("@shared/settings")

local other, asked = "", 0
local times: { number } = {}

messaging:subscribe("hello", function(id: string)
	if id ~= game.serverId then
		other = id
	end
end)
task.wait(settings.start - game:now())
messaging:publish("hello", game.serverId)
while other == "" do
	task.wait()
end

if other < game.serverId then
	messaging:subscribe("ping", function(number: number)
		messaging:publish("pong", number)
	end)
	print("done", 0, 0)
	return
end

messaging:subscribe("pong", function()
	table.insert(times, 1000 * (os.clock() - asked))
end)
task.wait(0.2)
for number = 1, settings.total do
	asked = os.clock()
	messaging:publish("ping", number)
	task.wait()
end
assert(#times == settings.total, "an answer is missing")
table.sort(times)
print("done", times[#times // 2 + 1], times[#times * 99 // 100 + 1])

local calling = require("./calling")
local logged = calling.logged
-- A request is made on every tick, while its player is transferred and their server is drained.

local asker, first = fleet:start(), fleet:start()
local ann = fleet:join("ann", { server = first })
local second, sent = fleet:start(), 200
asker:run(function(sent)
	task.spawn(function()
		for number = 1, sent do
			task.spawn(function()
				print("answered by", (messaging:request({ playerId = "ann" }, "where", `<{number}>`)))
			end)
			task.wait()
		end
	end)
end, sent)
task.wait(2)
first:run(function(id)
	game.fleet:transfer(game.players:list(), { serverId = id })
end, second.id)
task.wait(2)
second:drain()
task.wait(8)

assert(ann:server() and logged("answered by") == sent)
assert(logged(`answered by {first.id}`) > 0 and logged(`answered by {second.id}`) > 0)
local log = table.concat(fleet:logs())
for number = 1, sent do
	assert(select(2, string.gsub(log, `handled <{number}>`, "")) == 1, number)
end

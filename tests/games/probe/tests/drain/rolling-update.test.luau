-- A rolling update drops no player, and moves each once.

local probe = require("../probe")

local old, crowds = {}, {}
for n = 1, 3 do
	old[n] = fleet:start()
	crowds[n] = probe.crowd(`p{n}-`, 10, { server = old[n] })
end
for n, server in old do
	local new = fleet:start()
	new:run(function()
		messaging:subscribe("farewell", function(id) print("farewell", id) end)
	end)
	server:drain()
	assert(string.find(probe.log(server), "draining; leaving .*; closed$"))
	task.wait(1)
	probe.has(probe.log(new), `farewell {server.id}`)
	for _, player in crowds[n] do
		probe.same(player:server(), new)
		probe.has(player:goodbye(), "transferred")
	end
end
probe.same(select(2, string.gsub(table.concat(fleet:logs()), "joined", "")), 60)
probe.same(#fleet:servers(), 3)

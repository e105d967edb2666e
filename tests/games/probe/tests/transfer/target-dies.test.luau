-- When the target dies in mid-transfer, everybody ends up playing.

local probe = require("../probe")

local here, target = fleet:start(), fleet:start()
local party = probe.crowd("p", 4, { server = here })
probe.same(probe.transferAll(here, { serverId = target.id }), nil)
target:crash()
for _, player in party do
	probe.same(player:server(), here)
end
probe.same(probe.log(target), "")
probe.has(probe.transferAll(here, { serverId = target.id }), "unreachable: ")
task.wait(7)
probe.has(probe.transferAll(here, { serverId = target.id }), "unknown: ")

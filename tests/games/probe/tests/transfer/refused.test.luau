-- A party that does not fit stays where it is, and holds no seat.

local probe = require("../probe")

local here, there = fleet:start(), fleet:start()
local party = probe.crowd("p", 4, { server = here })
local trio = fleet:reserve("trio", { players = { "a", "b", "c" } })
for cause, options in {
	["full: the server is full"] = { serverId = trio.id },
	["full: every server"] = { place = "trio" },
	["unknown: "] = { place = "nope" },
	["refused: the place"] = { place = "match" },
	["on that server"] = { serverId = here.id },
	['there is no option "server"'] = { server = trio.id },
} do
	probe.has(probe.transferAll(here, options), cause)
end
for _, id in { "a", "b", "c" } do
	fleet:join(id, { server = trio })
end
for _, player in party do
	probe.same(player:goodbye(), nil)
end
probe.same(probe.transferAll(here, { place = "main" }), nil)
task.wait(1)
probe.same(party[4]:server(), there)

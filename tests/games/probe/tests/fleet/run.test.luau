-- Values cross into a function and back, and a function that cannot end raises an error.

local probe = require("../probe")

local server = fleet:start()
local a, b, c, d = server:run(function(...) return ... end, { [2] = "\xff" }, nil, vec3(1, 2, 3), 0.1 + 0.2)
assert(a[2] == "\xff" and b == nil and c == vec3(1, 2, 3) and d == 0.1 + 0.2)
probe.has(select(2, pcall(function()
	server:run(function() error("here") end)
end)), "tests/fleet/run.test.luau:9: here")
probe.has(select(2, pcall(function()
	server:run(function() return a end)
end)), "cannot use the test's locals")
task.delay(1, server.crash, server)
probe.has(select(2, pcall(function()
	server:run(function() task.wait(2) end)
end)), "the server has crashed")
probe.same(server:isOpen(), false)

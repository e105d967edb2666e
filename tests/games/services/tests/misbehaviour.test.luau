local calling = require("./calling")
local has, logged = calling.has, calling.logged
fleet:deploy({ ["game.toml"] = "script_timeout = '300ms'\nmemory_limit = '16MB'" })
local server = fleet:start()
local call = calling.from(server)

for how, why in {
	["function"] = "data.f: a function is not allowed",
	large = "data: too large: the limit is 4 MB",
	result = "result #1: too large",
	thread = "a thread of its own was waiting",
	wait = "still waiting after 20 s",
	spin = "script timeout",
	write = 'in a service, a store has no member "set"',
	world = "attempt to index nil",
} do
	has(call("odd", "k", "misbehave", how), `^failed: .*{why}`)
	assert(call("odd", "k", "get").n == 0, how)
end

-- A module that leaks is started over, and no call is lost for it.
fleet:allowError("memory_limit")
for _ = 1, 40 do
	assert(call("odd", "k", "misbehave", "hoard") == nil)
end
assert(call("odd", "k", "get").n == 40 and logged("started over") >= 2)

-- Keys whose data would not fit together are put away early.
for key = 1, 60 do
	assert(call("odd", `{key}`, "set", string.rep("x", 2e5) .. key) == nil)
end
assert(#call("odd", "1", "get") == 2e5 + 1 and server:isOpen())

local calling = require("./calling")
local has = calling.has
local a, b = calling.from(fleet:start()), calling.from(fleet:start())

assert(a("log", "x", "count") == 0 and fleet:readService("log", "x") == nil, "a reading has written")
assert(a("log", "x", "add", "one") == 1 and fleet:readService("log", "x")[1] == "one")
assert(b("log", "x", "add", "two") == 2 and b("log", "y", "count") == 0)

local results = table.pack(a("odd", "é \0", "echo", nil, vec3(1, 2, 3), { [5] = true }, nil))
assert(results.n == 4 and results[1] == nil and results[2] == vec3(1, 2, 3) and results[3][5])

-- What is kept on `self` lasts while the key is awake.
local key, id, calls = a("odd", "k", "about")
local _, nextId, nextCalls = b("odd", "k", "about")
assert(key == "k" and id ~= nextId and calls == 1 and nextCalls == 2)
task.wait(75)
assert(select(3, a("odd", "k", "about")) == 1, "the idle key was not put away")
assert(a("log", "x", "count") == 2)

a("odd", "k", "set", 7)
assert(fleet:readService("odd", "k") == 7)
a("odd", "k", "set", nil)
assert(fleet:readService("odd", "k") == nil and a("odd", "k", "get").n == 0)

has(a("nothing", "k", "get"), '^unknown: there is no service "nothing"')
has(a("log.luau", "k", "count"), "^unknown:")
has(a("odd", "k", "default"), '^unknown: the service "odd" has no method "default"')
has(a("odd", string.rep("k", 513), "get"), "the limit is 512")
has(a("odd", "k", "echo", string.rep("x", 3e5)), "argument #1: too large: the limit is 256 KB")

fleet:join("ann"):run(function()
	assert(not pcall(require, "../services/log") and not pcall(service, "log", "x"))
end)

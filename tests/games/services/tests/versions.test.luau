local calling = require("./calling")
local has = calling.has
local old = fleet:start()
local before = calling.from(old)
for key = 1, 8 do
	before("log", `{key}`, "add", "old")
end

-- A new server can use new methods and services while the old node still has their partitions.
fleet:deploy({
	["services/log.luau"] = "return { count = function(self) return #self.data end, first = function(self) return self.data[1] end }",
	["services/new.luau"] = "return { hello = function() return 'hello' end }",
})
local after = calling.from(fleet:start())
for key = 1, 8 do
	assert(after("log", `{key}`, "first") == "old" and after("new", `{key}`, "hello") == "hello")
	assert(before("log", `{key}`, "add", "again") == 2)
end
has(after("log", "1", "misspelt"), "^unknown:")
old:drain()
assert(after("log", "1", "count") == 2)

fleet:reload({ ["services/new.luau"] = "return { hello = function() return 'reloaded' end }" })
assert(after("new", "1", "hello") == "reloaded" and after("log", "1", "count") == 2)

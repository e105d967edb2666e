--- an endless loop is stopped, even inside pcall, xpcall or a coroutine
--@ timeout
--@ error script timeout: it ran for 200ms without waiting
--: server
local function spin()
	while true do
	end
end
local loops = {
	spin,
	function()
		while true do
			pcall(spin)
		end
	end,
	function()
		while true do
			xpcall(spin, spin)
		end
	end,
	function()
		while true do
			coroutine.resume(coroutine.create(spin))
		end
	end,
}
for _, loop in loops do
	local thread = task.defer(loop)
	task.wait()
	same(coroutine.status(thread), "dead")
end
--: client
task.defer(function()
	while true do
	end
end)
task.wait()

--- an endless loop around a dispatch is stopped, and its listeners go on
--@ timeout
--@ error script timeout
--: server
local value, heard = world:add("NumberValue"), 0
local function count()
	heard += 1
end
value.changed:connect(count)
messaging:subscribe("t", count)
Event.Add("e", count)
local function fork()
	pcall(Event.Fire, "fork")
	pcall(Event.Fire, "fork")
end
Event.Add("fork", fork)
task.defer(fork)
task.defer(function()
	while true do
		pcall(function()
			value.value += 1
			messaging:publish("t")
			Event.Fire("e")
			task.spawn(count)
		end)
	end
end)
task.wait()
heard = 0
value.value += 1
messaging:publish("t")
Event.Fire("e")
same(heard, 3)

--- a runaway handler fails its call, and the next call is answered
--@ timeout
--@ error script timeout
--: server
world:add("RemoteFunction", { name = "ask", accepts = "bool" }).onServerInvoke = function(_, spin)
	while spin do
	end
	return "fine"
end
--: client
fails("script timeout", world.ask.invokeServer, world.ask, true)
same(world.ask:invokeServer(false), "fine")

--- endless recursion is an error
--@ error stack overflow
--: server
local function recurse()
	return 1 + recurse()
end
fails("stack overflow", recurse)
local loop = setmetatable({}, {
	__index = function(self, key)
		return self[key + 1]
	end,
})
fails("stack overflow", function()
	return loop[1]
end)
local function spawner()
	task.spawn(spawner)
end
spawner()
world:add("Script", { code = `return {string.rep("(", 100)}1{string.rep(")", 100)}` })
task.wait()

--- source that is nested too deep is an error
--@ error recursion depth
--: server
world:add("Script", { code = `return {string.rep("{", 100_000)}` })
task.wait()

--- a costly pattern is stopped, and costly library calls are quick or refused
--@ timeout
--@ error script timeout
--: server
local thread = task.defer(string.find, string.rep("a", 5000), string.rep("a*", 20) .. "b")
task.wait()
same(coroutine.status(thread), "dead")
same(table.move({}, 1, 2 ^ 31 - 2, 2), {})

--- a plain search takes linear time
--: server
-- A quadratic search would make 16 million comparisons of 16 MB each.
local text, needle = string.rep("a", 32e6), string.rep("a", 16e6) .. "b"
same({ text:find(needle, 1, true), text:find(needle), #text:split(needle) }, { nil, nil, 1 })

--- a memory hog gets an error, and its memory comes back
--@ memory
--@ error not enough memory
--: server
local function hog()
	local kept = {}
	while true do
		table.insert(kept, string.rep("x", 1000) .. #kept)
	end
end
for _ = 1, 3 do
	fails("not enough memory", hog)
	same(#string.rep("w", 6e6), 6e6)
	xpcall(hog, tostring)
	same(#string.rep("z", 6e6), 6e6)
	task.spawn(hog)
	same(#string.rep("y", 8e6), 8e6)
	task.wait()
end

--- garbage does not count against live data
--@ memory
--: server
local live = {}
for index = 1, 9000 do
	live[index] = string.rep("x", 990) .. index
end
for index = 1, 200_000 do
	live[index % 9000 + 1] = string.rep("y", 990) .. index
end

--- a flood of instances, text, connections or messages gets an error, and the game goes on
--@ memory
--: server
world:add("RemoteFunction", { name = "ask" }).onServerInvoke = function()
	return "alive"
end
player("ann")
local floods = {
	function(folder)
		folder:add("Part")
	end,
	function(folder)
		folder:clone(folder)
	end,
	function(folder)
		folder:add("StringValue").value = string.rep("x", 1e5)
	end,
	function(folder, count)
		folder:setAttribute(tostring(count), count)
	end,
	function(folder)
		folder.changed:connect(print)
	end,
	function()
		Net.SendToPlayers({}, "x", string.rep("x", 1e5))
	end,
}
for _, flood in floods do
	local folder = world:add("ServerStorage"):add("Folder")
	fails("not enough memory", function()
		for count = 1, math.huge do
			flood(folder, count)
		end
	end)
	task.wait(0.2)
	folder.parent:destroy()
end
--: client
for _ = 1, 30 do
	same(world.ask:invokeServer(), "alive")
end

--- a runaway handler is logged with its line, and neither its firer nor the other handlers end
--@ timeout
--@ error server/spin.luau:2: script timeout
--: server/spin.luau
local function spin()
	repeat until false
end
Event.Add("e", spin)
return spin
--: server
local spin, heard = require("./spin"), 0
Event.Add("e", function()
	heard += 1
end)
task.wait()
same({ Event.Fire("e"), heard }, { true, 1 })
Timer.Set(function()
	heard += 1
	spin()
end, 50, 2)
task.wait(0.5)
same(heard, 3)

--- many runaway threads do not hold up one tick, and a costly sort is stopped
--@ timeout
--@ error script timeout
--: server
local ticks, long = {}, string.rep("x", 4e6)
local words = { long .. "b", long .. "a" }
for index = 3, 100_000 do
	words[index] = words[index % 2 + 1]
end
task.wait()
for _ = 1, 3 do
	task.defer(function()
		table.insert(ticks, game.tick)
		table.sort(words)
	end)
end
task.wait(0.5)
same({ ticks[2] - ticks[1], ticks[3] - ticks[2] }, { 1, 1 })

--- a costly table.find is stopped
--@ timeout
--@ error script timeout
--: server
local list, hasEnded = table.create(2 ^ 22, vec2(1, 2)), false
task.wait()
task.defer(function()
	table.find(list, vec2(2, 2))
	hasEnded = true
end)
task.wait(0.5)
same(hasEnded, false)

--- table.find compares by value, starts where it is told and stops at a hole
--: server
local one, two = vec2(1, 1), vec2(2, 2)
same({ table.find({ one, two }, vec2(2, 2)), table.find({ one, two, one }, one, 2.5) }, { 2, 3 })
same(table.find({ one, nil, two }, two), nil)
same(table.find(setmetatable({}, { __index = { one } }), one), nil)
same({ table.find({ "a", false }, false), (pcall(table.find, { one }, one, 0)) }, { 2, false })

--- a task.defer that forks for ever is stopped, and one that only repeats is not
--@ error task.defer forks without end
--: server
local forks, repeats = 0, 0
local function fork()
	forks += 1
	task.defer(fork)
	task.defer(fork)
end
local function again()
	repeats += 1
	task.defer(again)
end
fork()
again()
task.wait(1)
local before = { forks, repeats }
task.wait(1)
same({ forks == before[1], repeats > before[2] }, { true, true })

--- a long set in a pattern is refused on a long text
--: server
local text, set = string.rep("z", 1000000), `[{string.rep("a", 10000)}z]`
for _, search in { string.find, string.match, string.gmatch, string.gsub } do
	fails("too long for a text of this size", search, text, `{set}*`)
end
same({ string.find(text, `{set}*`, 1, true), string.match(text, set), #string.match(text, "[a-z]+") }, { nil, "z", 1000000 })

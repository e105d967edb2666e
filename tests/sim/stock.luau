-- Runs both in the sandbox and in Luau as it comes. The two must print the same.

local function show(value)
	if type(value) == "table" then
		local parts = {}
		for index = 1, math.min(#value, 40) do
			parts[index] = show(value[index])
		end
		return "{" .. table.concat(parts, ",") .. "}"
	end
	return if type(value) == "function" or type(value) == "thread" then type(value) else tostring(value)
end

local function say(...)
	local values = table.pack(...)
	for index = 1, values.n do
		values[index] = show(values[index])
	end
	print(debug.info(2, "l") .. ": " .. table.concat(values, " | ", 1, values.n))
end

-- Calls from a line of this script, so that the error has one.
local function call(action, ...)
	return pcall(function(...)
		return table.pack(action(...))
	end, ...)
end

local function inThread(action, ...)
	local thread, seen = coroutine.create(action), {}
	repeat
		table.insert(seen, { coroutine.resume(thread, ...) })
	until coroutine.status(thread) == "dead"
	return seen
end

-- pcall and xpcall

say(call(pcall))
say(call(xpcall, print))
say(call(xpcall, print, 1))
say(pcall(nil))
say(pcall(error))
say(pcall(error, nil, nil))
say(pcall(error, { 1, 2 }))
say(pcall(error, "text", 0))
say(pcall(error, "text", 1))
say(pcall(error, "text", 2))
say(pcall(function() error("text", 2) end))
say(pcall(function() error("text", 3) end))
say(pcall(pcall, pcall, error, 5))
say(select("#", pcall(function() end)), select("#", pcall(function() return nil, nil end)))
say(select("#", pcall(table.unpack, table.create(7000, 0))))
say(pcall(setmetatable({}, { __call = function(_, a) return a end }), 7))
say(xpcall(error, function(...) return select("#", ...), "dropped" end, "text"))
say(xpcall(error, error, "text"))
say(xpcall(error, function() coroutine.yield() end, "text"))
say(xpcall(function(...) return ... end, error, 1, nil, 3))
say(xpcall(function() return (nil :: any).x end, function() return (debug.info(2, "l")) end))
say(xpcall(function() error("text") end, function() return { debug.info(2, "sn") } end))
say(inThread(function() return xpcall(function() error("text") end, debug.traceback) end))
say(inThread(function() return pcall(function() return coroutine.yield(1, 2) end) end, "back"))
say(inThread(function() return pcall(function() coroutine.yield() error("late") end) end))
say(inThread(function() return xpcall(function() coroutine.yield() error("late") end, string.upper) end))
say(inThread(pcall, coroutine.yield, 4))
local function recurse(): number
	return recurse() + 1
end
say(pcall(recurse))
say(xpcall(recurse, function() return "handled" end))
say(#select(2, xpcall(recurse, debug.traceback)))
local function nest(depth)
	return if depth == 0 then "bottom" else select(2, pcall(nest, depth - 1))
end
say(nest(150))

-- Coroutines

for _, name in { "create", "resume", "status", "wrap", "close" } do
	say(name, call(coroutine[name]))
	say(name, call(coroutine[name], 1))
end
say(coroutine.resume(coroutine.running()))
say(call(coroutine.close, coroutine.running()))
say(inThread(function() return coroutine.isyieldable(), coroutine.status(coroutine.running()), select("#", coroutine.running()) end))
say(inThread(function() error({ "table" }) end))
say(inThread(function() error() end))
say(inThread(function() return table.sort({ 1, 2 }, coroutine.yield) end))
say(inThread(function() return string.gsub("a", ".", coroutine.yield) end))
say(select("#", coroutine.resume(coroutine.create(table.unpack), table.create(7000, 0))))
local failed, waiting = coroutine.create(error), coroutine.create(coroutine.yield)
say(coroutine.resume(failed, 42), coroutine.resume(waiting))
say(coroutine.resume(failed))
say(coroutine.close(failed))
say(coroutine.close(failed))
say(coroutine.close(waiting), coroutine.status(waiting), coroutine.resume(waiting))
local wrapped = coroutine.wrap(function(a) error(coroutine.yield(a)) end)
say(wrapped(1), call(wrapped, "text"))
say(call(wrapped))

-- debug

local function named(_, _)
	return debug.info(1, "slna")
end
say(named())
for _, action in { pcall, xpcall, coroutine.resume, string.find, table.sort, table.move, debug.info } do
	say(debug.info(action, "slna"))
end
say(debug.info(0, "sn"))
say(debug.info(1000, "s"))
say(call(debug.info, -1, "s"))
say(call(debug.info, 1, "?"))
say(call(debug.info))
say(inThread(function() return debug.traceback("text"), debug.traceback(nil, 0), debug.traceback("text", 2) end))
say(inThread(function() return pcall(function() return (debug.traceback()) end) end))
local paused = coroutine.create(function() pcall(function() coroutine.yield() end) end)
coroutine.resume(paused)
say(debug.traceback(paused), debug.traceback(paused, "text", 1), debug.info(paused, 1, "sl"))

-- Strings

local long = string.rep("ab", 10)
local text = `x{long}y{long}{long}`
for _, name in { "find", "match", "gmatch", "gsub", "split" } do
	say(name, call(string[name]))
	say(name, call(string[name], "x", {}))
	say(name, call(string[name], 1234, 23, 1))
	say(name, call(string[name], "x", "[", 1))
	say(name, call(string[name], text, long .. "[", 1))
	say(name, call(string[name], text, long, {}))
	say(name, call(string[name], "", long, 1))
end
for _, from in { -1000, -41, -20, 0, 1, 2, 3, 2.9, "3", 43, 44, 62, 63, 64, 1000 } do
	say(from, call(string.find, text, long, from, true))
	say(from, call(string.find, text, long, from))
end
say(string.split(long, long), string.split(text, ""), string.split("a,b"))

-- Tables

say(call(table.move, { 1, 2, 3 }, 1, 3, 2))
say(call(table.move, { 1, 2, 3 }, 2, 3, 1, {}))
say(call(table.move, { 1 }, 1, 0, 5))
say(call(table.move, {}, 1, 2 ^ 31 - 1, 2))
say(call(table.move, {}, -2 ^ 31, 2 ^ 31 - 1, 1))
say(call(table.move, { [2 ^ 31 - 1] = 1 }, 2 ^ 31 - 3, 2 ^ 31 - 1, -1))
say(call(table.move, 1, 2, 3, 4))
say(call(table.move, { 1 }, 1, 1, 1, table.freeze({})))
local alike = { __eq = function() return true end }
say(call(table.find, { {}, setmetatable({}, alike) }, setmetatable({}, alike)))
for _, from in { -1, 0, 1, 2, 3, 9, "x" } do
	say(from, call(table.find, { alike, 1, alike }, alike, from))
end
say(call(table.find, { 1 }))
say(call(table.find, 1, {}))
for _, list in { { "b", "a", "é", "" }, { 2, 1 }, { "a", 1 }, { 1, "a" }, { {}, {} }, table.freeze({ "b", "a" }), {} } do
	say(list, call(table.sort, list))
end
say(call(table.sort, { "a", "b" }, 1))
say(call(table.sort))

-- Vectors

local one: any = vector.create(1, 2, 3)
say(one, type(one), one.x, one.Y, one["Z"], one * 2, -one, one // 2, vector.magnitude(one))
for _, key in { "x", "Y", "w", "nope" } do
	say(call(function() return one[key] end))
end
say((call(function() one.x = 5 end)))
say(call(function() return one:nope() end))
say(call(vector.create))
say(call(vector.dot, one, 1))
say(({ [one] = "found" })[vector.create(1, 2, 3)], table.isfrozen(getmetatable(one)))

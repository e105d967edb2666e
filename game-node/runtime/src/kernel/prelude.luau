--!strict
-- The parts of the engine that must be Luau: whatever yields, and whatever has to be as quick as a
-- built-in. It runs once for each VM, before the libraries are frozen.

type Native = {
	park: unknown,
	plain: (unknown) -> unknown,
	ended: (thread, boolean, ...unknown) -> (),
	escape: () -> (),
	locate: (string, string, number) -> number?,
	isCostly: (string, string) -> boolean,
	virtualTime: (() -> (number, number))?,
}
type AnyFunction = (...any) -> ...any

local native: Native = ...
local plain, ended, locate = native.plain, native.ended, native.locate
local libraries: any = _G
local rawPcall: AnyFunction, rawXpcall: AnyFunction = pcall, xpcall
local rawResume: AnyFunction, rawClose: AnyFunction = coroutine.resume, coroutine.close
local rawFind: AnyFunction, rawSplit: AnyFunction = string.find, string.split
local rawMove: AnyFunction, rawSort: AnyFunction = table.move, table.sort
local rawTableFind: AnyFunction = table.find
local status, yield, isYieldable = coroutine.status, coroutine.yield, coroutine.isyieldable

-- An error raised in Rust is a userdata. Everything that catches errors turns it into a string.

local function caught(ok: boolean, ...: any): ...any
	if ok then
		return true, ...
	end
	return false, plain((...))
end

local function resumed(thread: thread, ok: boolean, ...: any): ...any
	if status(thread) == "dead" then
		ended(thread, ok, ...)
	end
	return caught(ok, ...)
end

function libraries.pcall(...: any): ...any
	return caught(rawPcall(...))
end

function libraries.xpcall(action: AnyFunction, handler: AnyFunction, ...: any): ...any
	return caught(rawXpcall(action, function(problem: unknown): ...any
		return handler(plain(problem))
	end, ...))
end

function libraries.coroutine.resume(thread: thread, ...: any): ...any
	return resumed(thread, rawResume(thread, ...))
end

function libraries.coroutine.close(thread: thread): ...any
	local ok, problem = rawClose(thread)
	ended(thread, false, "the thread was closed")
	if ok then
		return true
	end
	return false, plain(problem)
end

-- The engine must not give a thread to another handler once a script has had hold of it.

local rawRunning = coroutine.running

function libraries.coroutine.running(): thread?
	native.escape()
	return rawRunning()
end

-- The watchdog cannot stop these library functions, so they must not be able to run for long.

local SHORT_NEEDLE = 16
local SHORT_LIST = 100_000
local LONGEST_ARRAY = 2 ^ 26
local FEW_STEPS = 2 ^ 24

local function checkPattern(text: any, pattern: any)
	local isLarge = type(text) == "string" and type(pattern) == "string" and #text * #pattern > FEW_STEPS
	if isLarge and native.isCostly(text, pattern) then
		error("the pattern repeats a set of characters that is too long for a text of this size", 3)
	end
end

for _, name in { "match", "gmatch", "gsub" } do
	local search: AnyFunction = libraries.string[name]
	libraries.string[name] = function(...: any): ...any
		checkPattern(...)
		return search(...)
	end
end

function libraries.string.find(text: any, pattern: any, from: any, isPlain: any): ...any
	if not isPlain then
		checkPattern(text, pattern)
	end
	local isLong = type(text) == "string" and type(pattern) == "string" and #pattern > SHORT_NEEDLE
	if not isLong or (not isPlain and rawFind(pattern, "[%^%$%*%+%?%.%(%[%%%-]")) then
		return rawFind(text, pattern, from, isPlain)
	end
	local start = rawFind(text, "", from, true)
	local first = start and locate(text, pattern, start)
	if first then
		return first, first + #pattern - 1
	end
	return nil
end

function libraries.string.split(text: any, separator: any): { string }
	if type(text) ~= "string" or type(separator) ~= "string" or #separator <= SHORT_NEEDLE then
		return rawSplit(text, separator)
	end
	local pieces, start = {}, 1
	while true do
		local found = locate(text, separator, start)
		table.insert(pieces, string.sub(text, start, (found or 0) - 1))
		if not found then
			return pieces
		end
		start = found + #separator
	end
end

function libraries.table.move(source: any, first: any, last: any, ...: any): ...any
	if (tonumber(last) or 0) - (tonumber(first) or 0) >= LONGEST_ARRAY then
		error("too many elements to move", 2)
	end
	return rawMove(source, first, last, ...)
end

-- Only tables and userdata can take long to compare.
function libraries.table.find(list: any, value: any, from: any): number?
	if type(list) ~= "table" or (type(value) ~= "userdata" and type(value) ~= "table") then
		return rawTableFind(list, value, from)
	end
	if from ~= nil then
		rawTableFind({}, value, from) -- Raises an error if it is no index.
	end
	for index = math.floor(from or 1), math.huge do
		local item = rawget(list, index)
		if item == nil then
			break
		elseif value == item then
			return index
		end
	end
	return nil
end

local function isLess(a: any, b: any): boolean
	return a < b
end

-- A comparison in Luau can be interrupted. Comparing strings can take long however few they are.
function libraries.table.sort(list: any, compare: any)
	local isCostly = type(list) == "table" and (rawlen(list) > SHORT_LIST or type(rawget(list, 1)) == "string")
	rawSort(list, compare or (if isCostly then isLess else nil))
end

-- In a simulation, `os` tells the simulation's time.

local virtualTime = native.virtualTime
if virtualTime then
	local rawTime: AnyFunction, rawDate: AnyFunction = os.time, os.date

	function libraries.os.clock(): number
		return (virtualTime())
	end

	function libraries.os.time(date: any): number
		return if date then rawTime(date) else select(2, virtualTime())
	end

	function libraries.os.date(format: any, time: any): any
		return rawDate(format, time or select(2, virtualTime()))
	end
end

-- Vector3 is Luau's native vector. This gives it a name and members.

local vectorMethods: { [string]: AnyFunction } = {
	dot = vector.dot,
	cross = vector.cross,
	lerp = function(from: vector, to: vector, t: number): vector
		return from + (to - from) * t
	end,
}

local function vectorMember(self: vector, name: string): unknown
	if name == "magnitude" then
		return vector.magnitude(self)
	elseif name == "unit" then
		return if self == vector.zero then self else vector.normalize(self)
	elseif name == "x" or name == "y" or name == "z" then
		return if name == "x" then self.x elseif name == "y" then self.y else self.z
	end
	return vectorMethods[name] or error(`Vector3 has no member "{name}"`, 2)
end

libraries.vec3 = vector.create

local exports = {
	vectorMetatable = table.freeze({
		__type = "Vector3",
		__index = vectorMember,
		__metatable = "The metatable is locked",
	}),
}

local function yieldIfParked(...: any): ...any
	if (...) == native.park then
		return yield()
	end
	return ...
end

function exports.waiting(action: AnyFunction): AnyFunction
	return function(...: any): ...any
		if not isYieldable() then
			error("cannot wait here: this function was called from a metamethod, a library, update or onMail", 2)
		end
		return yieldIfParked(action(...))
	end
end

function exports.printer(write: (string) -> ()): AnyFunction
	return function(...: any)
		local words = table.pack(...)
		for index = 1, words.n do
			words[index] = tostring(words[index])
		end
		write(table.concat(words, " "))
	end
end

-- A timer is a thread that spawns its function on a schedule that does not drift.
function exports.timers(task: { [string]: AnyFunction }, now: () -> number): unknown
	local threads: { [any]: thread } = setmetatable({}, { __mode = "kv" }) :: any

	local function set(action: AnyFunction, milliseconds: number, times: number?, ...: any): unknown
		local count = times or 1
		if type(action) ~= "function" or type(milliseconds) ~= "number" or type(count) ~= "number" then
			error("Timer.Set takes a function, milliseconds and a number of times", 2)
		end
		local timer, interval = newproxy(), milliseconds / 1000
		local due = now() + interval
		threads[timer] = task.delay(interval, function(...: any)
			local left = if count > 0 then count else math.huge
			while true do
				task.spawn(action, ...)
				left -= 1
				if left < 1 then
					return
				end
				due = math.max(due + interval, now())
				task.wait(due - now())
			end
		end, ...)
		return timer
	end

	local function kill(timer: unknown)
		if type(timer) ~= "userdata" then
			error("Timer.Kill takes what Timer.Set returned", 2)
		elseif threads[timer] then
			task.cancel(threads[timer])
		end
	end

	return table.freeze({ Set = set, Kill = kill })
end

return exports

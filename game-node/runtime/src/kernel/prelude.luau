--!strict
-- The parts of the engine that must be Luau: whatever yields, and whatever has to be as quick as a
-- built-in. It runs once for each VM, before the libraries are frozen.

type Native = {
	park: unknown,
	virtualTime: (() -> (number, number))?,
}
type AnyFunction = (...any) -> ...any

local native: Native = ...
local libraries: any = _G
local yield, isYieldable = coroutine.yield, coroutine.isyieldable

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
	lerp = (vector :: any).lerp,
}

local AXES: { [string]: number } = { x = 1, y = 2, z = 3, X = 1, Y = 2, Z = 3 }

local function unitOf(self: vector): vector
	local length = vector.magnitude(self)
	if length > 1e-15 and length < 1e15 then
		return vector.normalize(self)
	end
	-- The squares of its components would not fit in 32-bit floats.
	local largest = math.max(math.abs(self.x), math.abs(self.y), math.abs(self.z))
	return if largest == 0 then self else vector.normalize(self / largest)
end

local function vectorMember(self: vector, name: string): unknown
	if name == "magnitude" then
		return vector.magnitude(self)
	elseif name == "unit" then
		return unitOf(self)
	end
	local axis = AXES[name]
	if axis then
		return if axis == 1 then self.x elseif axis == 2 then self.y else self.z
	end
	local method = vectorMethods[name]
	if not method then
		local ours = string.lower(tostring(name))
		local isOurs = ours == "magnitude" or ours == "unit" or vectorMethods[ours] ~= nil
		error(`attempt to index vector with '{name}'{if isOurs then `; did you mean "{ours}"?` else ""}`, 2)
	end
	return method
end

libraries.vec3 = vector.create

local exports = {
	vectorMetatable = table.freeze({
		__type = "Vector3",
		__index = vectorMember,
	}),
}

local function yieldIfParked(...: any): ...any
	if (...) == native.park then
		return yield()
	end
	return ...
end

function exports.waiting(action: AnyFunction, onRefusal: AnyFunction?): AnyFunction
	return function(...: any): ...any
		if not isYieldable() then
			if onRefusal then
				onRefusal(...)
			end
			error("cannot wait here: this function was called from a metamethod, a library, update or onMail", 2)
		end
		return yieldIfParked(action(...))
	end
end

function exports.printer(write: (string) -> (), contents: (any) -> string): AnyFunction
	return function(...: any)
		local words = table.pack(...)
		for index = 1, words.n do
			local value = words[index]
			local text = tostring(value)
			-- A table that has a __tostring is shown as that says.
			local isAddress = type(value) == "table" and string.find(text, "^[%w_]+: 0x%x+$") ~= nil
			words[index] = if isAddress then contents(value) else text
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

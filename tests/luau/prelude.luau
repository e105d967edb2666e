-- The functions that every case file has in scope.

local function show(value)
	if type(value) == "string" then
		return string.format("%q", string.sub(value, 1, 200))
	elseif type(value) ~= "table" then
		return tostring(value)
	end
	local parts = {}
	for key, item in value do
		table.insert(parts, `{key} = {show(item)}`)
	end
	return `\{ {table.concat(parts, ", ")} }`
end

local function equal(a, b)
	if type(a) ~= "table" or type(b) ~= "table" then
		return typeof(a) == typeof(b) and a == b
	end
	for key, item in a do
		if not equal(item, b[key]) then
			return false
		end
	end
	for key in b do
		if a[key] == nil then
			return false
		end
	end
	return true
end

-- Compares deeply.
local function same(actual, expected)
	if not equal(actual, expected) then
		error(`expected {show(expected)}, got {show(actual)}`, 2)
	end
end

-- The call must raise a plain string that holds `text`. Returns that string.
local function fails(text, action, ...)
	local ok, problem = pcall(action, ...)
	if ok or type(problem) ~= "string" or not string.find(problem, text, 1, true) then
		error(`expected an error with "{text}", got {if ok then "none" else show(problem)}`, 2)
	end
	return problem
end

-- A list that grows by the arguments each time that the signal fires.
local function record(signal)
	local fired = {}
	signal:connect(function(...)
		table.insert(fired, { ... })
	end)
	return fired
end

local function eventually(get)
	while true do
		local value = get()
		if value then
			return value
		end
		task.wait()
	end
end

local function player(name)
	return eventually(function()
		return game.players:byId(`id-{name}`)
	end)
end

return { same, fails, record, eventually, player }

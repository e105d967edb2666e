-- A test can skip to a far date, and what was due meanwhile then happens.

local server = fleet:start()
local before = server:run(function()
	service("bank", "far"):depositLater(7, 40 * 86400)
	return game:now()
end)
fleet:skipTime(39 * 86400)
task.wait(3)
assert(fleet:readService("bank", "far").coins == 0)
fleet:skipTime(86400)
task.wait(3)
assert(fleet:readService("bank", "far").coins == 7)
local passed = server:run(function()
	return game:now()
end) - before
assert(passed > 40 * 86400 and passed < 40 * 86400 + 10, passed)

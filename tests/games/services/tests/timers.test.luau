local calling = require("./calling")
local has, logged = calling.has, calling.logged
local server = fleet:start()
local call = calling.from(server)

local function list(key)
	return table.concat(fleet:readService("log", key) or {}, ",")
end

call("log", "k", "later", 30, "add", "late")
call("log", "k", "later", 2, "add", "soon")
call("log", "k", "cancel", call("log", "k", "later", 10, "add", "cancelled"))
call("log", "k", "cancel", call("log", "k", "later", 0.6, "add", "cancelled at the last moment"))
call("log", "other", "cancel", call("log", "k", "later", 20, "add", "not theirs to cancel"))
has(call("log", "k", "later", 1, "nothing"), 'no method "nothing"')
task.wait(3)
assert(list("k") == "soon", list("k"))

-- Timers outlast the whole fleet.
server:crash()
task.wait(60)
call = calling.from(fleet:start())
task.wait(5)
assert(list("k") == "soon,not theirs to cancel,late", list("k"))

fleet:allowError("too early")
call("odd", "k", "failLater", os.time() + 10)
task.wait(30)
assert(call("odd", "k", "get").n == 1 and logged(" will call ") == 4)

--!strict
-- A line that is said while Redis is away still reaches another server, once.

local ann = fleet:join("ann", { server = fleet:start() })
fleet:join("bob", { server = fleet:start() })

local function timesHeard(): number
	local _, count = string.gsub(table.concat(fleet:logs(), "\n"), "%[bob%] ann on server %S+: anybody there", "")
	return count
end

fleet:cutBroker()
ann:run(function()
	Chat.Send("anybody there?")
end)
task.wait(30)
assert(timesHeard() == 0)

fleet:restoreBroker()
task.wait(5)
assert(timesHeard() == 1)

fleet:setTimeLimit(9000)
fleet:deploy({
	["game.toml"] = [[
		tick_rate = 2
		drain_grace = "0s"
		schedules.often = { cron = "*/5 * * * *", service = "log", key = "often", method = "stamp" }
	]],
})
local servers = { fleet:start(), fleet:start(), fleet:start() }

local function expect(runs)
	local found = table.concat(fleet:readService("log", "often") or {}, ",")
	assert(found == runs, found)
end

task.wait(299 - os.time() % 300)
expect("")
servers[1]:crash()
task.wait(299)
servers[2]:drain()
task.wait(30)
expect("01 00:05,01 00:10")

-- All that were missed make one run.
servers[3]:drain()
task.wait(1000)
fleet:start()
task.wait(20)
expect("01 00:05,01 00:10,01 00:27")
task.wait(200)
expect("01 00:05,01 00:10,01 00:27,01 00:30")

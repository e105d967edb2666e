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

-- Runs that fail do not pile up.
fleet:allowError("has no method")
fleet:reload({ ["game.toml"] = [[schedules.often = { cron = "* * * * *", service = "log", key = "slip", method = "late" }]] })
task.wait(240 - os.time() % 60 + 5)
fleet:reload({ ["services/log.luau"] = "return { late = function(self) table.insert(self.data, 1) end }" })
task.wait(45)
assert(#fleet:readService("log", "slip") == 1)

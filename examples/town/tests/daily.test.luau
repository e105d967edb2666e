--!strict
-- The day turns once, however many servers there are. This test has a day last ten minutes.

fleet:deploy({
	["game.toml"] = [[schedules.daily = { cron = "*/10 * * * *", service = "daily", key = "town", method = "reset" }]],
})
local town = require("./town")
town.join("ann")
town.join("bob"):leave()
town.join("bob")

assert(#town.purse("bob").items == 1)
task.wait(600)
assert(fleet:readService("daily", "town").number == 2)
assert(#town.purse("ann").items == 2 and #town.purse("bob").items == 2)

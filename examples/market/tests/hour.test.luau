--!strict
-- An hour's earnings follow a player from server to server, and through a deploy.

local prices = require("@shared/prices")

local ann = fleet:join("ann")
task.wait(30 * 60)
fleet:deploy()
assert(ann:server()):drain()
task.wait(30 * 60)
ann:leave()
task.wait(1)

local purse = fleet:read("purses", "ann")
local earned = purse.coins + #purse.bag * prices.rope
assert(earned > 3400 and earned <= 3700, `she has earned {earned} coins`)

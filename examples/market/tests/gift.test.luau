--!strict
-- A gift and its payment are both saved, though the giver's server crashes at once.

fleet:write("purses", "ann", { coins = 100, bag = {} })
fleet:write("purses", "bob", { coins = 0, bag = {} })

local server = fleet:start()
local ann = fleet:join("ann")
task.wait(0.5)
assert(ann:run(function()
	return world.give:invokeServer("bob", 60)
end))
server:crash()
assert(fleet:read("purses", "ann").coins < 45)

local bob = fleet:join("bob")
task.wait(0.5)
bob:leave()
task.wait(1)
local coins = fleet:read("purses", "bob").coins
assert(coins >= 60 and coins < 65, `bob has {coins} coins`)

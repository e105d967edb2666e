--!strict
-- A lot closes on time, though the winner has gone and a server has crashed.

local town = require("./town")
local ann, bob, cat = town.join("ann"), town.join("bob"), town.join("cat")
task.wait(1)

local lot = town.act(ann, "sell", "rope")
assert(town.act(bob, "bid", lot, 10) and town.act(cat, "bid", lot, 20))
assert(not town.act(bob, "bid", lot, 15))
local server = assert(cat:server())
cat:leave()
server:crash()
task.wait(60)

assert(town.purse("ann").coins == 120 and #town.purse("ann").items == 0)
assert(town.purse("bob").coins == 100)
town.join("cat")
assert(town.purse("cat").coins == 80 and #town.purse("cat").items == 2)

--!strict
-- A leader invites players on other servers, and calls them over.

local town = require("./town")
local ann, bob, cat = town.join("ann"), town.join("bob"), town.join("cat")

assert(town.act(ann, "invite", "bob") and town.act(ann, "invite", "cat"))
assert(not town.act(ann, "invite", "nobody"))
town.act(cat, "leaveParty", "ann")
town.act(ann, "gather")
task.wait(3)
assert(bob:server() == ann:server() and cat:server() ~= ann:server())

town.act(ann, "leaveParty", "ann")
assert(fleet:readService("party", "ann") == nil)

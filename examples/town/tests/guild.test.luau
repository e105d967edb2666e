--!strict
-- The bank and the chat outlast every server.

local town = require("./town")
local ann, bob = town.join("ann"), town.join("bob")

town.act(ann, "joinGuild", "red")
town.act(ann, "say", "anybody there?")
assert(not town.act(bob, "deposit", "red", 40), "he is no member yet")
assert(town.purse("bob").coins == 100)
assert(town.act(bob, "joinGuild", "red")[1].text == "anybody there?")
assert(town.act(bob, "deposit", "red", 40) and not town.act(bob, "withdraw", "red", 1))

for _, server in fleet:servers() do
	server:crash()
end
task.wait(30)
assert(town.act(ann, "withdraw", "red", 15))
assert(town.purse("ann").coins == 115 and town.purse("bob").coins == 60)
assert(fleet:readService("guild", "red").coins == 25)

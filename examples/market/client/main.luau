--!strict
-- Saves up for a rope, and then moves on to another server.

local prices = require("@shared/prices")

Net.AddEvent("purse", function(purse: { coins: number, bag: { string } })
	print(`arrived with {purse.coins} coins and [{table.concat(purse.bag, ", ")}]`)
end)

repeat
	task.wait(1)
until world.buy:invokeServer("rope")
print(`bought a rope for {prices.rope}`)

task.wait(2)
world.travel:fireServer()

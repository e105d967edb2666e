--!strict
-- Saves up for a rope, sends a coin to somebody on another server, and then moves on.

local prices = require("@shared/prices")

local strangerId: string? = nil

Net.AddEvent("purse", function(coins: number, items: number, newest: string?)
	print(`arrived with {coins} coins and {items} in the bag{if newest then `, the newest a {newest}` else ""}`)
end)

Net.AddEvent("sale", function(buyerId: string)
	if not game.players:byId(buyerId) then
		strangerId = buyerId
	end
end)

Net.AddEvent("gift", function(coins: number, from: string, isFromAfar: boolean)
	print(`got a gift of {coins} from {from}, on {if isFromAfar then "another" else "this"} server`)
end)

repeat
	task.wait(1)
until world.buy:invokeServer("rope")
print(`bought a rope for {prices.rope}`)

for _ = 1, 5 do
	task.wait(1)
	if strangerId and world.give:invokeServer(strangerId, 1) then
		break
	end
end

task.wait(1)
world.travel:fireServer()

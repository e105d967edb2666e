--!strict

local purses = require("./purses")

local house = service("auction", "town")

world:add("RemoteFunction", { name = "prices" }).onServerInvoke = function(): { [string]: number }
	return house:prices()
end

world:add("RemoteFunction", { name = "sell", accepts = "string" }).onServerInvoke = function(player: Player, item: string): string?
	local items: { string } = purses.of(player).items
	local position = table.find(items, item)
	if not position then
		return nil
	end
	table.remove(items, position)
	return purses.afterPaying(function()
		table.insert(items, item)
	end, function(): string?
		return house:sell(player.id, item)
	end) or nil
end

world:add("RemoteFunction", { name = "bid", accepts = "string, number" }).onServerInvoke = function(player: Player, lot: string, coins: number): boolean
	return purses.pay(player, coins, function(): boolean
		return house:bid(player.id, lot, coins)
	end)
end

world:add("RemoteFunction", { name = "closeLot", accepts = "string" }).onServerInvoke = function(player: Player, lot: string)
	house:close(lot, player.id)
end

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
	local payee = purses.refundable(player, { item = item }, "auction", "town")
	table.remove(items, position)
	return payee:sell(player.id, item)
end

world:add("RemoteFunction", { name = "bid", accepts = "string, number" }).onServerInvoke = function(player: Player, lot: string, coins: number): boolean
	local payee = purses.pay(player, coins, "auction", "town")
	return payee ~= nil and payee:bid(player.id, lot, coins)
end

world:add("RemoteFunction", { name = "closeLot", accepts = "string" }).onServerInvoke = function(player: Player, lot: string)
	house:close(lot, player.id)
end

--!strict
-- Players earn coins by the second and spend them in a shop. What they have follows them from server
-- to server, and is there the next day.

local prices = require("@shared/prices")

type Purse = { coins: number, bag: { string } }

local sessions: { [Player]: Session } = {}

-- A player whose purse cannot be loaded is turned away, and so never plays on with an empty one.
game.players.onAdmit = function(player: Player): (boolean, string?)
	local ok, session = pcall(function()
		return player:session("purses", { coins = 0, bag = {} })
	end)
	if not ok then
		return false, "Your purse cannot be opened just now. Please try again."
	end
	session.lost:connect(function()
		player:kick("Your purse is in use elsewhere. Please join again.")
	end)
	return true, nil
end

game.players.joined:connect(function(player: Player)
	sessions[player] = player:session("purses")
	Net.SendToPlayer(player, "purse", sessions[player].data)
end)

game.players.leaving:connect(function(player: Player)
	sessions[player] = nil
end)

world:add("RemoteFunction", { name = "buy", accepts = "string" }).onServerInvoke = function(player: Player, item: string)
	local purse: Purse, price = sessions[player].data, prices[item]
	if not price or purse.coins < price then
		return false
	end
	-- With no wait between these two lines, no save can hold one without the other.
	purse.coins -= price
	table.insert(purse.bag, item)
	return true
end

world:add("Remote", { name = "travel" }).onServerPlayer:connect(function(player: Player)
	pcall(function()
		return game.fleet:transfer(player)
	end)
end)

while task.wait(1) do
	for _, session in sessions do
		session.data.coins += 1
	end
end

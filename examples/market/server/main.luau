--!strict
-- Players earn coins by the second and spend them in a shop. What they have follows them from server
-- to server, and is there the next day.

local prices = require("@shared/prices")

type Purse = { coins: number, bag: { string } }

local sessions: { [Player]: Session } = {}

game.players.joined:connect(function(player: Player)
	local ok, session = pcall(function()
		return player:session("purses", { coins = 0, bag = {} })
	end)
	-- A player whose purse cannot be loaded is sent away, and so never plays on with an empty one.
	if not ok then
		player:kick("Your purse cannot be opened just now. Please try again.")
		return
	end
	session.lost:connect(function()
		player:kick("Your purse is in use elsewhere. Please join again.")
	end)
	sessions[player] = session
	Net.SendToPlayer(player, "purse", session.data)
end)

world:add("RemoteFunction", { name = "buy", accepts = "string" }).onServerInvoke = function(player: Player, item: string)
	local session, price = sessions[player], prices[item]
	if not (session and session.active and price) or session.data.coins < price then
		return false
	end
	local purse: Purse = session.data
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
	for player, session in sessions do
		if session.active then
			session.data.coins += 1
		else
			sessions[player] = nil
		end
	end
end

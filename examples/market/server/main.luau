--!strict
-- Players earn coins by the second and spend them in a shop. What they have follows them from server
-- to server, and is there the next day. They can send coins to anybody, on any server or on none.

local prices = require("@shared/prices")

type Purse = { coins: number, bag: { string } }
type Gift = { coins: number, from: string, serverId: string }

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
	session.onMail = function(gift: Gift)
		session.data.coins += gift.coins
		Net.SendToPlayer(player, "gift", gift.coins, gift.from, gift.serverId ~= game.serverId)
	end
	sessions[player] = session
	-- A message holds up to 256 values, and a bag may grow past that.
	local purse: Purse = session.data
	Net.SendToPlayer(player, "purse", purse.coins, #purse.bag, purse.bag[#purse.bag])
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
	messaging:publish("sales", player.id)
	return true
end

world:add("RemoteFunction", { name = "give", accepts = "string, number" }).onServerInvoke = function(player: Player, toId: string, coins: number)
	local session = sessions[player]
	-- Mail for an id that nobody has would wait for ever, so the id must be one that has a purse.
	if coins < 1 or coins % 1 ~= 0 or store("purses"):get(toId) == nil then
		return false
	elseif not (session and session.active) or session.data.coins < coins then
		return false
	end
	-- The payment and the letter are saved together or not at all.
	session.data.coins -= coins
	local gift: Gift = { coins = coins, from = player.name, serverId = game.serverId }
	local ok, why = pcall(function(): string?
		store("purses"):send(toId, gift)
		return nil
	end)
	-- After "unreachable" the letter is still on its way, and after "lost" the purse is no longer ours.
	if not ok and session.active and not string.find(tostring(why), "^unreachable:") then
		session.data.coins += coins
		return false
	end
	return true
end

-- Everybody in the fleet hears who has bought something, and so learns whom they could send a gift.
messaging:subscribe("sales", function(buyerId: string)
	Net.Broadcast("sale", buyerId)
end)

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

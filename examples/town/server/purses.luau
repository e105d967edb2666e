--!strict
-- Each player's coins and items. Services pay into a purse by mail.

type Parcel = { coins: number?, item: string? }

local NEW_PURSE = { coins = 100, items = {}, day = 0 }

local purses = {}

-- It waits if the purse is still being opened, and raises an error if it cannot be used.
function purses.of(player: Player): any
	local session = player:session("purses", NEW_PURSE)
	assert(session.active, "your purse is in use elsewhere")
	session.onMail = function(parcel: Parcel)
		session.data.coins += parcel.coins or 0
		if parcel.item then
			table.insert(session.data.items, parcel.item)
		end
	end
	return session.data
end

game.players.joined:connect(function(player: Player)
	local ok, session = pcall(player.session, player, "purses", NEW_PURSE)
	if not ok then
		return player:kick("Your purse cannot be opened just now.")
	end
	session.lost:connect(function()
		player:kick("Your purse is in use elsewhere. Please join again.")
	end)
end)

function purses.isAmount(coins: number): boolean
	return coins >= 1 and coins % 1 == 0
end

-- A service's key, for one call that the parcel pays for. If the call fails, the parcel is mailed back.
function purses.refundable(player: Player, parcel: Parcel, name: string, key: string): any
	return service(name, key, { refund = { store = "purses", key = player.id, letter = parcel } })
end

-- Takes the coins, and gives the key to call with no wait in between. It is nil if the player cannot pay.
function purses.pay(player: Player, coins: number, name: string, key: string): any
	local purse = purses.of(player)
	if not purses.isAmount(coins) or coins > purse.coins then
		return nil
	end
	local payee = purses.refundable(player, { coins = coins }, name, key)
	purse.coins -= coins
	return payee
end

return purses

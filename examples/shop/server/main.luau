--!strict
-- Gives each player the gems that they have bought, as they pay or when they next join.

game.players.joined:connect(function(player: Player)
	local ok, session = pcall(function()
		return player:session("gems", 0)
	end)
	if not ok then
		player:kick("Your gems cannot be loaded just now. Please try again.")
		return
	end
	session.lost:connect(function()
		player:kick("Your gems are in use elsewhere. Please join again.")
	end)
	session.onMail = function(gems: number)
		session.data += gems
		Net.SendToPlayer(player, "gems", session.data)
	end
	Net.SendToPlayer(player, "gems", session.data)
end)

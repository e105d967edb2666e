--!strict
-- Queues the players who ask for a duel, alone or in pairs. Those with like numbers of wins meet.

local PARTNER_TIME = 1

local doubles, wins = game.fleet:queue("doubles"), leaderboard("wins")
-- A player who wants a partner, and has none yet.
local single: Player? = nil

local function play(party: { Player })
	local _, reason = pcall(function(): string
		local _, row = wins:rank(party[1].id)
		local status, reason = doubles:join(party, { skill = if row then row.score else 0 }):wait()
		return if status == "matched" then "" else reason
	end)
	for _, player in party do
		if reason ~= "" and game.players:byId(player.id) then
			Net.SendToPlayer(player, "noMatch", reason)
		end
	end
end

world:add("Remote", { name = "duel", accepts = "bool" }).onServerPlayer:connect(function(player: Player, wantsPartner: boolean)
	local partner = single
	if not wantsPartner then
		play({ player })
	elseif partner and partner ~= player then
		single = nil
		play({ partner, player })
	else
		single = player
		task.wait(PARTNER_TIME)
		if single == player then
			single = nil
			play({ player })
		end
	end
end)

game.players.joined:connect(function(player: Player)
	if player.transferData then
		print(`{player.name} is back from a match that team {player.transferData.winner} won`)
	end
end)

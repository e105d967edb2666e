--!strict
-- Pairs up the players who ask for a duel, and sends each pair to a private server.

local PARTY_SIZE = 2

local queue: { Player } = {}

local function startMatch(party: { Player })
	local serverId = game.fleet:reserve("match", { data = { target = math.random(3, 6) } })
	game.fleet:transfer(party, { serverId = serverId, data = { lobby = game.serverId } })
end

local function enqueue(player: Player)
	if table.find(queue, player) then
		return
	end
	table.insert(queue, player)
	if #queue < PARTY_SIZE then
		return
	end
	local party = queue
	queue = {}
	local ok, problem = pcall(startMatch, party)
	if not ok then
		-- Nobody has moved, so they can all ask again.
		Net.SendToPlayers(party, "noMatch", problem)
	end
end

world:add("Remote", { name = "duel" }).onServerPlayer:connect(enqueue)

game.players.joined:connect(function(player: Player)
	if player.transferData then
		print(`{player.name} is back from a match that {player.transferData.winner} won`)
	end
end)

game.players.leaving:connect(function(player: Player)
	local position = table.find(queue, player)
	if position then
		table.remove(queue, position)
	end
end)

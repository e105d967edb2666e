-- What the probe's tests share.

local probe = {}

-- Joins players called prefix1, prefix2 and so on.
function probe.crowd(prefix, count, options)
	local players = {}
	for n = 1, count do
		players[n] = fleet:join(prefix .. n, options)
	end
	return players
end

-- What the player's server knows of them.
function probe.about(player)
	return player:server():run(function(id)
		local player = game.players:byId(id)
		return `{player.id} {player.claims.role} {game.place} {player.transferData} {game.reservedData}`
	end, player.id)
end

-- Moves all of a server's players, and gives the error if there is one.
function probe.transferAll(server, options)
	return server:run(function(options)
		local ok, why = pcall(game.fleet.transfer, game.fleet, game.players:list(), options)
		return if ok then nil else why
	end, options)
end

-- The lines that a server or a player has logged.
function probe.log(source)
	local lines, label = {}, `[{source.id}] `
	for _, line in fleet:logs() do
		if string.sub(line, 1, #label) == label then
			table.insert(lines, string.sub(line, #label + 1))
		end
	end
	return table.concat(lines, "; ")
end

function probe.same(actual, expected)
	if actual ~= expected then
		error(`expected {expected}, and got {actual}`, 2)
	end
end

function probe.has(text, part)
	if not string.find(tostring(text), part, 1, true) then
		error(`expected "{part}" in "{text}"`, 2)
	end
end

return probe

local queueing = { players = {} }

function queueing.seat(server, ...)
	for _, id in { ... } do
		queueing.players[id] = fleet:join(id, { server = server })
	end
end

-- Gives the error, if there is one. The ticket is then known by its first player.
function queueing.join(server, queue, ids, options)
	return server:run(function(queue, ids, options)
		local ok, ticket = pcall(function()
			return game.fleet:queue(queue):join(ids, options)
		end)
		if not ok then
			return ticket
		end
		require("../server/tickets")[if type(ids) == "table" then ids[1] else ids] = ticket
		return nil
	end, queue, ids, options)
end

function queueing.enter(...)
	local problem = queueing.join(...)
	assert(not problem, problem)
end

function queueing.status(server, id)
	return server:run(function(id)
		local ticket = require("../server/tickets")[id]
		return `{ticket.status}: {ticket.reason}`
	end, id)
end

function queueing.cancel(server, id)
	return server:run(function(id)
		return require("../server/tickets")[id]:cancel()
	end, id)
end

-- As in "ann bob | cat dan", or "waiting" for a player who is in no match.
function queueing.teams(id)
	local server = queueing.players[id]:server()
	if not server or server.place == "main" then
		return "waiting"
	end
	return server:run(function()
		local teams = {}
		for index, team in game.reservedData.teams do
			table.sort(team)
			teams[index] = table.concat(team, " ")
		end
		table.sort(teams)
		return table.concat(teams, " | ")
	end)
end

function queueing.expect(found, pattern)
	if not string.find(tostring(found), pattern) then
		error(`"{found}" does not match "{pattern}"`, 2)
	end
end

return queueing

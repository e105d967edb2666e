--!strict
-- Two players meet in a private match, and both get back even though their lobby has crashed.

local lobby = fleet:start()
local players = { fleet:join("ann"), fleet:join("bob") }

local function leave(from: TestServer): TestServer
	repeat
		task.wait()
	until players[1]:server() ~= from and players[2]:server() ~= from
	assert(players[1]:server() == players[2]:server(), "the pair was split")
	return (assert(players[1]:server()))
end

local match = leave(lobby)
assert(match.place == "match")
lobby:crash()

local newLobby = leave(match)
assert(newLobby.place == "main")
local winner = newLobby:run(function()
	return game.players:list()[1].transferData.winner
end)
assert(winner == "ann" or winner == "bob")
task.wait(1)
assert(not match:isOpen(), "the match has kept its slot")

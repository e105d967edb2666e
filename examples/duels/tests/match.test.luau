--!strict
-- Four players of two lobbies meet in a private match. The winners get on the board, and all get back.

local lobbies = { fleet:start(), fleet:start() }
local players: { TestPlayer } = {}
for index, id in { "ann", "bob", "cat", "dan" } do
	players[index] = fleet:join(id, { server = lobbies[index % 2 + 1] })
end

local function gatherIn(place: string): TestServer
	for _, player in players do
		repeat
			task.wait()
			local server = player:server()
		until server and server.place == place
	end
	return (assert(players[1]:server()))
end

local match = gatherIn("match")
assert(match:run(function()
	return #game.reservedData.teams[1] + #game.reservedData.teams[2]
end) == 4)

local lobby = gatherIn("main")
assert(lobby:run(function()
	task.wait(0.5)
	return #leaderboard("wins"):top(10)
end) == 2)
assert(not match:isOpen(), "the match has kept its slot")

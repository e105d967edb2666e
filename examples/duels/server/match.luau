--!strict
-- The first to land the target number of hits wins, and then both go back to their lobby.

local TIME_LIMIT = 60

local target: number = game.reservedData.target
local hits: { [Player]: number } = {}
local lobby: string? = nil
local isOver = false

local function finish(winner: string)
	if isOver then
		return
	end
	isOver = true
	local data = { winner = winner }
	local wentBack = pcall(function()
		game.fleet:transfer(game.players:list(), { serverId = lobby, data = data })
	end)
	if not wentBack and #game.players:list() > 0 then
		-- That lobby is full or gone, and any other will do.
		pcall(function()
			game.fleet:transfer(game.players:list(), { place = "main", data = data })
		end)
	end
	-- This frees the server's slot, and moves anyone who is still here.
	game:close()
end

game.players.joined:connect(function(player: Player)
	lobby = if player.transferData then player.transferData.lobby else lobby
	print(`{player.name} enters a match to {target} hits`)
end)

world:add("Remote", { name = "hit" }).onServerPlayer:connect(function(player: Player)
	hits[player] = (hits[player] or 0) + 1
	if hits[player] >= target then
		finish(player.name)
	end
end)

task.delay(TIME_LIMIT, finish, "nobody")

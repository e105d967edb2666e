--!strict
-- The first team to land enough hits wins, and then everybody goes back to a lobby.

local TARGET, TIME_LIMIT = 20, 30

local doubles, wins = game.fleet:queue("doubles"), leaderboard("wins")
local hits = { 0, 0 }
local teamOf: { [Player]: number } = {}
local isOver = false

local function finish(winner: number)
	if isOver then
		return
	end
	isOver = true
	for player, team in teamOf do
		if team == winner then
			task.spawn(pcall, function()
				wins:submit(player.id, 1, "add", { name = player.name })
			end)
		end
	end
	pcall(function()
		game.fleet:transfer(game.players:list(), { place = "main", data = { winner = winner } })
	end)
	-- This frees the server's slot, and moves anyone who is still here.
	game:close()
end

game.players.joined:connect(function(player: Player)
	-- One who comes back after a broken link has no `transferData`.
	local isInFirst = table.find(game.reservedData.teams[1], player.id)
	teamOf[player] = if player.transferData then player.transferData.team elseif isInFirst then 1 else 2
	print(`{player.name} plays for team {teamOf[player]}`)
end)

game.players.leaving:connect(function(player: Player)
	local team = teamOf[player]
	teamOf[player] = nil
	if not isOver then
		doubles:backfill(team, 1)
	end
end)

world:add("Remote", { name = "hit" }).onServerPlayer:connect(function(player: Player)
	local team = teamOf[player]
	hits[team] += 1
	if hits[team] >= TARGET then
		finish(team)
	end
end)

task.delay(TIME_LIMIT, function()
	finish(if hits[1] >= hits[2] then 1 else 2)
end)

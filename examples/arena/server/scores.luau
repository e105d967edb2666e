--!strict
-- A score for each player. It is in the tree, so clients just see it, and it follows its player to other
-- servers, which tell each other of scores and remember them for a while. That lets the arena run with no
-- database, but every server hears of every player. A larger game would keep scores in sessions, as `market` does.

local SHARE_SECONDS = 5
local MEMORY_SECONDS = 600

local folder = world:add("Folder", { name = "scores" })
local heard: { [string]: { score: number, at: number } } = {}
local scores = {}

function scores.of(player: Player): Instance
	return folder:find(player.id) or folder:add("NumberValue", { name = player.id })
end

local function catchUp(player: Player)
	local known, score = heard[player.id], scores.of(player)
	score.value = math.max(score.value, if known then known.score else 0)
end

local function share(players: { Player })
	local news: { [string]: number } = {}
	for _, player in players do
		news[player.id] = scores.of(player).value
	end
	messaging:publish("scores", news)
end

messaging:subscribe("scores", function(news: { [string]: number })
	for id, score in news do
		heard[id] = { score = math.max(score, if heard[id] then heard[id].score else 0), at = game:now() }
	end
	for _, player in game.players:list() do
		if news[player.id] then
			catchUp(player)
		end
	end
end)

game.players.joined:connect(catchUp)

game.players.leaving:connect(function(player: Player)
	share({ player })
	scores.of(player):destroy()
end)

-- This is for a server that crashes, and so has no chance to say.
task.spawn(function()
	while task.wait(SHARE_SECONDS) do
		local players = game.players:list()
		if #players > 0 then
			share(players)
		end
		for id, known in heard do
			heard[id] = if game:now() - known.at < MEMORY_SECONDS then known else nil :: any
		end
	end
end)

return scores

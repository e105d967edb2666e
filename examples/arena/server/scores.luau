--!strict
-- A score for each player. It is in the tree, so clients just see it, and it follows its player to other
-- servers, which tell each other of scores and remember them for a while.

local SHARE_SECONDS = 5
local MEMORY_SECONDS = 600

local folder = world:add("Folder", { name = "scores" })
local heard: { [string]: { score: number, at: number } } = {}
local badges: { [Player]: string } = {}
local scores = {}

local function keyOf(player: Player): string
	return badges[player] or player.id
end

function scores.of(player: Player): Instance
	return folder:find(player.id) or folder:add("NumberValue", { name = player.id })
end

local function catchUp(player: Player)
	local known, score = heard[keyOf(player)], scores.of(player)
	score.value = math.max(score.value, if known then known.score else 0)
end

local function share(players: { Player })
	local news: { [string]: number } = {}
	for _, player in players do
		news[keyOf(player)] = scores.of(player).value
	end
	messaging:publish("scores", news)
end

messaging:subscribe("scores", function(news: { [string]: number })
	for key, score in news do
		heard[key] = { score = math.max(score, if heard[key] then heard[key].score else 0), at = game:now() }
	end
	for _, player in game.players:list() do
		if news[keyOf(player)] then
			catchUp(player)
		end
	end
end)

game.players.joined:connect(catchUp)

-- A guest's id is new each time that they join, so their page makes up a secret and shows it to each server.
Net.AddEvent("badge", function(player: Player, badge: unknown)
	if type(badge) == "string" and #badge <= 64 and string.sub(player.id, 1, 6) == "guest:" then
		badges[player] = `guest:badge:{badge}`
		catchUp(player)
	end
end)

game.players.leaving:connect(function(player: Player)
	share({ player })
	badges[player] = nil
	scores.of(player):destroy()
end)

-- This is for a server that crashes, and so has no chance to say.
task.spawn(function()
	while task.wait(SHARE_SECONDS) do
		local players = game.players:list()
		if #players > 0 then
			share(players)
		end
		for key, known in heard do
			heard[key] = if game:now() - known.at < MEMORY_SECONDS then known else nil :: any
		end
	end
end)

return scores

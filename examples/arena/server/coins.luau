--!strict
-- Coins to pick up. They are in the tree, so clients just see them.

local rules = require("@shared/rules")
local scores = require("./scores")

local coins = world:add("Folder", { name = "coins" })

local function somewhere(): Vector3
	local angle, distance = math.random() * 2 * math.pi, math.sqrt(math.random()) * rules.radius
	return vec3(math.cos(angle), 0, math.sin(angle)) * distance
end

for _ = 1, rules.coins do
	coins:add("Part", { name = "coin", position = somewhere(), color = color(1, 0.8, 0) })
end

local function collect(player: Player, body: Instance)
	for _, coin in coins:partsNear(body.position, rules.reach) do
		coin.position = somewhere()
		scores.of(player).value += 1
	end
end

game.stepped:connect(function()
	for _, player in game.players:list() do
		local body = player.character
		if body then
			collect(player, body)
		end
	end
end)

return nil

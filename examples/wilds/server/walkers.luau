--!strict
-- What players can do: walk, pick, call out, and go back to camp.

local forest = require("./forest")
local rules = require("@shared/rules")

local steer = world:add("UnreliableRemote", { name = "steer", accepts = "vec3" })
local goHome = world:add("Remote", { name = "goHome" })
local shout = world:add("Remote", { name = "shout" })
local heard = world:add("Remote", { name = "heard", accepts = "player, vec3" })
local directions: { [Player]: Vector3 } = {}

steer.onServerPlayer:connect(function(player: Player, direction: Vector3)
	directions[player] = vec3(direction.x, 0, direction.z).unit
end)

goHome.onServer:connect(function(body: Character?)
	if body then
		body.position = vec3(0, 0, 0)
		body:markJump()
	end
end)

shout.onServerPlayer:connect(function(player: Player)
	local body = player.character
	if body then
		heard:fireNear(body.position, rules.earshot, player, body.position)
	end
end)

game.players.leaving:connect(function(player: Player)
	directions[player] = nil
end)

local function walk(player: Player, body: Character, step: Vector3)
	local wanted: Vector3 = body.position + step
	body.position = wanted.unit * math.min(wanted.magnitude, rules.radius)
	for _, mushroom in forest.mushrooms:partsNear(body.position, rules.reach) do
		mushroom.position = forest.somewhere()
		mushroom:markJump()
		player:setAttribute("picked", (player:getAttribute("picked") or 0) + 1)
	end
end

game.stepped:connect(function(dt: number)
	for player, direction in directions do
		local body = player.character
		if body then
			walk(player, body, direction * rules.speed * dt)
		end
	end
end)

return nil

--!strict
-- A client only says which way it wants to go, so nobody can move faster than the rules allow.

local rules = require("@shared/rules")

-- The next direction is along shortly, so a lost one does no harm.
local steer = world:add("UnreliableRemote", { name = "steer", accepts = "vec3" })
local directions: { [Player]: Vector3 } = {}

steer.onServerPlayer:connect(function(player: Player, direction: Vector3)
	directions[player] = vec3(direction.x, 0, direction.z).unit
end)

game.players.leaving:connect(function(player: Player)
	directions[player] = nil
end)

game.stepped:connect(function(dt: number)
	for player, direction in directions do
		local body = player.character
		if body then
			local wanted: Vector3 = body.position + direction * rules.speed * dt
			body.position = wanted.unit * math.min(wanted.magnitude, rules.radius)
		end
	end
end)

return nil

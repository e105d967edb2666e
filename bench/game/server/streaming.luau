--!strict
-- Every tenth of the first `busy` parts walks, as the players do. The rest stand still, further off.

local settings = require("@shared/settings")

local SIDE, STEP, TICKS_EACH_WAY = 886, 0.25, 200

local walkers: { Part }, steps: { Vector3 } = {}, {}

local function walk(part: Part)
	local angle = math.random() * 2 * math.pi
	table.insert(walkers, part)
	table.insert(steps, vec3(math.cos(angle), 0, math.sin(angle)) * STEP)
end

local function somewhere(margin: number): Vector3
	return vec3(math.random(), 0, math.random()) * (SIDE - 2 * margin) + vec3(margin, 0, margin)
end

for index = 1, settings.parts do
	local part = world:add("Part", { position = somewhere(0) + vec3(SIDE * ((index - 1) // settings.busy), 0, 0) })
	if index % 10 == 0 and index <= settings.busy then
		walk(part)
	end
	if index % 5000 == 0 then
		task.wait()
	end
end
print("built")

game.players.joined:connect(function(player: Player)
	walk(player:spawn(somewhere(100)))
end)

game.stepped:connect(function()
	local way = if game.tick // TICKS_EACH_WAY % 2 == 0 then 1 else -1
	for index, walker in walkers do
		walker.position += steps[index] * way
	end
	if settings.tilt then
		local rotation = quat.axisAngle(vec3(settings.tilt :: any, 1, 0), game.tick / 10)
		for _, walker in walkers do
			walker.rotation = rotation
		end
	end
end)

game.players.leaving:connect(function(player: Player)
	for index, walker in walkers do
		if walker == player.character then
			table.remove(walkers, index)
			table.remove(steps, index)
			break
		end
	end
end)

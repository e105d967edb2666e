--!strict
-- What there is to find. Nothing here has to know that the world is streamed.

local rules = require("@shared/rules")

type Herd = { deer: { Part }, heading: Vector3 }

local DEER_SPEED = 3

local forest = { mushrooms = world:add("Folder", { name = "mushrooms" }) }
local trees, deer = world:add("Folder", { name = "trees" }), world:add("Folder", { name = "deer" })
local herds: { Herd } = {}

local function anyDirection(): Vector3
	local angle = math.random() * 2 * math.pi
	return vec3(math.cos(angle), 0, math.sin(angle))
end

function forest.somewhere(): Vector3
	return anyDirection() * math.sqrt(math.random()) * rules.radius
end

local function scatter(folder: Instance, count: number, width: number, tint: Color)
	for index = 1, count do
		folder:add("Part", { position = forest.somewhere(), size = vec3(1, 1, 1) * width, color = tint })
		if index % 250 == 0 then
			task.wait()
		end
	end
end

-- A model comes and goes as one piece, so nobody sees half a herd.
local function addHerd()
	local model, middle = deer:add("Model", { name = "herd" }), forest.somewhere()
	local herd: Herd = { deer = {}, heading = anyDirection() }
	for index = 1, 4 do
		local position = middle + anyDirection() * index * 2
		herd.deer[index] = model:add("Part", { position = position, size = vec3(1.6, 1, 1.6), color = color(0.8, 0.6, 0.4) })
	end
	table.insert(herds, herd)
end

-- Everybody can see the way home.
world:add("Part", { name = "camp", size = vec3(5, 1, 5), color = color(1, 0.55, 0.15), alwaysSent = true })
for _ = 1, rules.herds do
	addHerd()
end
task.spawn(scatter, trees, rules.trees, 4, color(0.12, 0.36, 0.2))
task.spawn(scatter, forest.mushrooms, rules.mushrooms, 1, color(0.95, 0.3, 0.3))

game.stepped:connect(function(dt: number)
	for _, herd in herds do
		local at = herd.deer[1].position
		if at.magnitude > rules.radius then
			herd.heading = -at.unit
		end
		for _, animal in herd.deer do
			animal.position += herd.heading * DEER_SPEED * dt
		end
	end
end)

return forest

--!strict

local settings = require("@shared/settings")

local parts: { Instance } = {}
for index = 1, settings.parts do
	parts[index] = world:add("Part", { position = vec3(index, 1, 1) })
	if index % 2000 == 0 then
		task.wait()
	end
end
print("built")

local moves = 0
game.stepped:connect(function()
	for _ = 1, settings.moving do
		moves += 1
		parts[moves % #parts + 1].position = vec3(moves + 0.5, moves + 1.5, moves + 2.5)
	end
end)

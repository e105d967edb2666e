-- Finding players takes no index, and one that would not fit is an error that harms nothing.

fleet:deploy({ ["game.toml"] = 'memory_limit = "16MiB"\nscript_timeout = "60s"' })
local server = fleet:start()
fleet:join("ann")
fleet:join("bob")
server:run(function()
	local count = 0
	while pcall(world.add, world, "Part", { position = vec3(40 * count, 9, 0) }) do
		count += 1
	end
	for index, part in world:children() do
		if index % 10 == 0 and part.className == "Part" then
			part:destroy()
		end
	end
	game.players:byId("ann").character.position = vec3(2, 0, 0)
	local near = game.players:near(vec3(0, 0, 0), 2)
	assert(near[1].id == "bob" and near[2].id == "ann" and #game.players:near(vec3(0, 0, 0), 1) == 1)
	local _, why = pcall(world.partsNear, world, vec3(0, 0, 0), 1)
	assert(string.find(why, "memory"), why)
	for _, part in world:children() do
		if part.className == "Part" then
			part:destroy()
		end
	end
end)

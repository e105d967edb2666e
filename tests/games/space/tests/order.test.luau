-- An answer comes after what its handler has brought into range, by whatever means.

local server = fleet:start()
server:run(function()
	local ways = {
		function(_, chest)
			chest.position = vec3(0, 0, 0)
		end,
		function(_, chest)
			chest.position = vec3(0, 0, 0)
			world:partsNear(chest.position, 1)
		end,
		function(_, chest)
			chest.alwaysSent = true
		end,
		function(player, chest)
			player.focus = chest
		end,
	}
	for index = 1, #ways do
		world:add("Part", { name = `chest {index}`, position = vec3(100 * index, 0, 0) })
	end
	world:add("RemoteFunction", { name = "fetch", accepts = "number" }).onServerInvoke = function(player, index)
		ways[index](player, world[`chest {index}`])
		return world[`chest {index}`]
	end
end)
fleet:join("ann"):run(function()
	for index = 1, 4 do
		task.wait(0.5)
		assert(world.fetch:invokeServer(index), `way {index}`)
	end
end)

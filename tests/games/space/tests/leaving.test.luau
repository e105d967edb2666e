-- A player hears a remote in the tick in which it leaves their range, and is not told where it has gone.

local server = fleet:start()
server:run(function()
	for _, name in { "ghost", "cart" } do
		world:add("Part", { name = name, position = vec3(1, 0, 0) }):add("Remote", { name = "cry" })
	end
end)
local ann = fleet:join("ann")
ann:run(function()
	local seen = require("@client/seen")
	table.clear(seen)
	for _, part in { world.ghost, world.cart } do
		part.cry.onClient:connect(function()
			table.insert(seen, `{part.name}@{part.position.x}`)
		end)
	end
end)
local function heard()
	task.wait(0.5)
	return ann:run(function()
		local seen = require("@client/seen")
		local text = table.concat(seen, " ")
		table.clear(seen)
		return text
	end)
end

server:run(function()
	world.ghost.position = vec3(500, 0, 0)
	world.ghost.cry:fireAllClients()
end)
local first = heard()
assert(first == "ghost@1 ~ghost", first)

-- A remote that fires in every tick does not hold its part in range.
server:run(function()
	local ann = game.players:byId("ann")
	ann.focus = vec3(-500, 0, 0)
	for _ = 1, 5 do
		world.cart.cry:fireAllClients()
		task.wait()
	end
end)
local second = heard()
assert(second == "cart@1 ~cart", second)

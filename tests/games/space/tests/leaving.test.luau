-- A player hears a remote in the tick in which it leaves their range, and is not told where it has gone.

local server = fleet:start()
server:run(function()
	for _, name in { "ghost", "cart", "guest" } do
		world:add("Part", { name = name, position = vec3(1, 0, 0) }):add("Remote", { name = "cry", accepts = "instance?" })
	end
	world.guest.parent = world:add("Folder", { name = "room" })
end)
local ann = fleet:join("ann")
ann:run(function()
	local seen = require("@client/seen")
	table.clear(seen)
	for _, part in { world.ghost, world.cart, world.room.guest } do
		part.cry.onClient:connect(function(about)
			table.insert(seen, `{(about or part).name}@{part.position.x}{if about then "!" else ""}`)
		end)
		part.destroying:connect(function()
			assert(part.outOfRange)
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
	world.ghost.cry:fireAllClients(world.ghost)
end)
local first = heard()
assert(first == "ghost@1! ~ghost", first)

-- That holds even if its old parent is destroyed in the same tick.
server:run(function()
	local guest = world.room.guest
	guest.parent, guest.position = world, vec3(500, 0, 0)
	world.room:destroy()
	guest.cry:fireAllClients()
end)
local moved = heard()
assert(moved == "guest@1 -room", moved)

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

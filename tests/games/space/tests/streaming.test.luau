local helpers = require("./helpers")
local sees, focus = helpers.sees, helpers.focus

local server = fleet:start()
server:run(function()
	world:add("Part", { name = "rock", position = vec3(100, 0, 0) }):add("StringValue", { name = "moss" })
	world:add("Part", { name = "moon", position = vec3(0, 900, 0), alwaysSent = true })
	world:add("Part", { name = "ghost", position = vec3(100, 0, 0) }):setVisibleTo({})
	local bridge = world:add("Model", { name = "bridge" })
	bridge:add("Part", { position = vec3(110, 0, 0) })
	bridge:add("Part", { position = vec3(300, 0, 0) })
end)
local ann = fleet:join("ann")
assert(ann:run(function()
	return world:find("moon") and not (world:find("rock") or world:find("bridge"))
end))

focus(server, "ann", 100)
sees(ann, "+bridge +rock")
assert(ann:run(function()
	return world.rock.moss and #world.bridge:children() == 2 and game.players:me() ~= nil
end))
focus(server, "ann", 121)
sees(ann, "")
focus(server, "ann", 300)
sees(ann, "~rock")

server:run(function()
	world.news:fireAllClients("far", world.rock)
	task.wait()
	game.players:byId("ann").focus = world.rock
	world.news:fireAllClients("near", world.rock)
end)
sees(ann, "+rock far:nil near:rock")
server:run(function()
	world.rock:destroy()
end)
sees(ann, "-rock ~bridge")

local bob = fleet:join("bob")
sees(ann, "+Character spawned:bob")
focus(server, "ann", 500)
sees(ann, "~Character")
assert(ann:run(function()
	return game.players:byId("bob").character == nil
end))
focus(server, "ann", nil)
sees(ann, "+Character spawned:bob")

-- The dead go on looking from where they were.
server:run(function()
	game.players:byId("ann").character.humanoid.health = 0
end)
sees(ann, "-Character")
sees(bob, "-Character")

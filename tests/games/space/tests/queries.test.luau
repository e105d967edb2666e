local sees = require("./helpers").sees

local server = fleet:start()
local ann, bob = fleet:join("ann"), fleet:join("bob")
server:run(function()
	local function names(list)
		local all = {}
		for index, item in list do
			all[index] = item.name
		end
		return table.concat(all, " ")
	end
	local function refuses(text, action, ...)
		local ok, why = pcall(action, ...)
		assert(not ok and string.find(why, text, 1, true), why)
	end

	local shelf, here = world:add("Folder"), vec3(50, 0, 0)
	local a = world:add("Part", { name = "a", position = vec3(53, 0, 0) })
	local b = shelf:add("Part", { name = "b", position = vec3(50, 2, 0) })
	world:add("ServerStorage"):add("Part", { name = "stored", position = here })
	assert(names(world:partsNear(here, 3)) == "b a" and names(shelf:partsNear(here, 3)) == "b")
	a.position, b.parent = here, nil
	assert(names(world:partsNear(here, 0)) == "a")
	a:destroy()
	assert(names(world:partsNear(here, math.huge)) == "Character Character")

	game.players:byId("bob").character.position = vec3(10, 0, 0)
	world:add("Character", { position = here })
	assert(names(game.players:near(here, 50)) == "bob ann" and names(game.players:near(here, 49)) == "bob")
	world.news:fireNear(here, 45, "boom")

	refuses("0 or more", world.partsNear, world, here, 0 / 0)
	refuses("finite", world.partsNear, world, here * math.huge, 1)
	refuses("expected a Vector3", game.players.near, game.players, a, 1)
	refuses("a Vector3, a Part or nil", function()
		game.players:byId("ann").focus = shelf
	end)
end)
sees(ann, "+Character +Folder spawned:bob")
sees(bob, "+Folder boom:nil")

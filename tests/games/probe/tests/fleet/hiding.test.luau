-- What a handler makes, and the same tick hides, reaches nobody, though the handler's answer is awaited.

fleet:deploy({ ["server/secrets.luau"] = "return world.setVisibleTo" })
local server = fleet:start()
local ann, bob = fleet:join("ann"), fleet:join("bob")
server:run(function()
	world:add("RemoteFunction", { name = "deal" }).onServerInvoke = function(player)
		local card = world:add("StringValue", { name = "card", value = "ace" })
		game.stepped:once(function()
			card:setVisibleTo({ player })
		end)
		return card
	end
end)
bob:run(function()
	world.childAdded:connect(function(child)
		assert(child.name ~= "card", "bob has seen the card")
	end)
end)
assert(ann:run(function()
	return world:waitForChild("deal"):invokeServer().value
end) == "ace")

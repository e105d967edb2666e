-- Players' attributes, and remotes that take more values than usual.

local server = fleet:start()
local ann = fleet:join("ann")
server:run(function()
	local player = game.players:byId("ann")
	player:setAttribute("team", "red")
	task.delay(1, player.setAttribute, player, "team", nil)
	local double = world:add("RemoteFunction", { name = "double", accepts = "list", maxValues = 1001 })
	double.onServerInvoke = function(_, list)
		return table.create(2 * #list, 1)
	end
	for _, wrong in { 0, 1.5, 65537, 0 / 0 } do
		assert(not pcall(function()
			double.maxValues = wrong
		end))
	end
end)
ann:run(function()
	local me, double = game.players.localPlayer, world:waitForChild("double")
	assert(me:getAttributes().team == "red")
	assert(me.attributeChanged:wait() == "team" and me:getAttribute("team") == nil)
	assert(#double:invokeServer(table.create(500, 1)) == 1000)
	for _, count in { 501, 1001 } do
		local _, why = pcall(double.invokeServer, double, table.create(count, 1))
		assert(string.find(why, "the limit is 1001"), why)
	end
	-- A client's own word for the limit counts for nothing.
	double.maxValues = 5000
	local _, why = pcall(double.invokeServer, double, table.create(2000, 1))
	assert(string.find(why, "the limit is 1001") and not string.find(why, "answer"), why)
end)

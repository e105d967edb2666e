-- A reload restarts both sides under connected players, and a syntax error changes nothing.

local probe = require("../probe")

local function version(n)
	return {
		["server/main.luau"] = string.gsub([[
			world:add("RemoteFunction", { name = "ask" }).onServerInvoke = function() return V end
			game.players.joined:connect(function() print("joined V") end)
			game.players.leaving:connect(function(_, why) print("leaving V", why) end)
			game:bindToClose(function() task.wait(0.2) print("closed V") end)]], "V", n),
		["client/main.luau"] = `while true do assert(world.ask:invokeServer() == {n}) print({n}) end`,
		["game.toml"] = `max_players = {n}`,
	}
end
fleet:deploy(version(1))
local server, ann = fleet:start(), fleet:join("ann")
probe.has(select(2, pcall(fleet.reload, fleet, { ["server/main.luau"] = "\nlocal = 1" })), "server/main.luau:2:")
probe.has(select(2, pcall(fleet.join, fleet, "bob", { server = server })), "full")
fleet:reload(version(2))
task.wait(1)
probe.same(probe.log(server), "joined 1; leaving 1 closed; closed 1; joined 2")
assert(string.find(probe.log(ann), "^1; .*; 2$"))
probe.same(ann:goodbye(), nil)
probe.same(fleet:join("bob", { server = server }):server(), ann:server())

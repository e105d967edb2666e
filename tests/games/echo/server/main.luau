-- What the TypeScript client's tests play. `run` runs a line of Luau, in which `player` is the caller.

local function answer(name, accepts, handler)
	world:add("RemoteFunction", { name = name, accepts = accepts }).onServerInvoke = handler
end

answer("run", "string", function(player, code)
	world:add("Script", { code = `local player = game.players:byId("{player.id}"); {code}` })
	task.wait()
end)

answer("echo", "list", function(_, values)
	local kinds = {}
	for index, value in values do
		kinds[index] = typeof(value)
	end
	return values, kinds
end)

answer("fail", "", function()
	error("no luck")
end)

world:add("RemoteFunction", { name = "ask", accepts = "number" })

local count = world:add("Remote", { name = "count", accepts = "number, string?" })
count.onServerPlayer:connect(function(player, number)
	count:fireClient(player, number)
end)

Net.AddEvent("ping", function(...)
	Net.SendToPlayer(Net.Sender(), "pong", ...)
end)

game.players.joined:connect(function(player)
	Net.SendToPlayer(player, "greeting", game.place, player.transferData)
end)

-- What every client is tried on. The suite runs lines of Luau here, in which `player` is the client's.

world:add("Folder", { name = "stage" })
world:add("RemoteFunction", { name = "ask", accepts = "list" })
world:add("RemoteFunction", { name = "never", timeout = 0.2 }).onServerInvoke = function()
	task.wait(600)
end

world:add("RemoteFunction", { name = "echo", accepts = "list" }).onServerInvoke = function(_, values)
	local kinds = {}
	for index, value in values do
		kinds[index] = typeof(value)
	end
	assert(kinds[1], "no luck")
	return values, table.concat(kinds, " ")
end

local news = world:add("Remote", { name = "news", accepts = "number, table?" })
news.onServerPlayer:connect(function(player, ...)
	news:fireClient(player, ...)
end)

Net.AddEvent("note", function(...)
	Net.SendToPlayer(Net.Sender(), "note", ...)
end)

Net.AddEvent("bye", function()
	Net.Sender():kick("enough")
end)

game.players.joined:connect(function(player)
	Net.SendToPlayer(player, "greeting", player.transferData or player.joinData or "hello")
end)

messaging:handle("run", function(code, _, player)
	world:add("Script", { code = `local player, stage = game.players:byId("{player.id}"), world.stage; {code}` })
	task.wait()
end)

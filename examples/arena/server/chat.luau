--!strict
-- Chat for the whole fleet: a line said on one server is heard on all of them.

type Line = { name: string, text: string }

local heard = world:add("Remote", { name = "heard", accepts = "string, string, string" })

Event.Add("OnChat", function(player: Player, text: string)
	-- The built-in chat would reach only this server's players.
	Event.Cancel()
	if string.find(text, "%S") then
		messaging:publish("chat", { name = player.name, text = text })
	end
end)

messaging:subscribe("chat", function(line: Line, from: string?)
	heard:fireAllClients(line.name, line.text, from)
end)

messaging.gap:connect(function()
	Chat.Broadcast("Some chat from other servers may be missing.")
end)

return nil

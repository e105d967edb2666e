--!strict
-- Players ring a bell, and every server hears it. Save this file under `outrigger dev` to reload it.

-- What is in the world is mirrored to each player on this server.
local rings = world:add("NumberValue", { name = "rings" })
local ring = world:add("Remote", { name = "ring" })

ring.onServerPlayer:connect(function(player: Player)
	messaging:publish("rung", player.name)
end)

messaging:subscribe("rung", function(name: string, from: string?)
	rings.value += 1
	Chat.Broadcast(`{name} rang the bell {if from == game.serverId then "here" else "on another server"}`)
end)

game.players.joined:connect(function(player: Player)
	print(`{player.name} joined`)
end)

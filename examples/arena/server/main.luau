--!strict
-- Players run about collecting coins. Each server has its own arena, and all share one chat.

require("./movement")
require("./coins")
require("./chat")

game.players.joined:connect(function(player: Player)
	print(`{player.name} joined`)
end)

game.players.leaving:connect(function(player: Player)
	print(`{player.name} left`)
end)

-- Notes what comes and goes.

local seen = require("./seen")

world.childAdded:connect(function(child)
	table.insert(seen, `+{child.name}`)
end)
world.childRemoved:connect(function(child)
	table.insert(seen, `{if child.outOfRange then "~" else "-"}{child.name}`)
end)
world.news.onClient:connect(function(text, about)
	table.insert(seen, `{text}:{about}`)
end)
game.players.spawned:connect(function(player)
	table.insert(seen, `spawned:{player.name}`)
end)

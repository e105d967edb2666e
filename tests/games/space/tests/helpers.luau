local helpers = {}

-- What the player's client has noted since the last call, in any order.
function helpers.sees(player, expected)
	task.wait(0.2)
	local seen = player:run(function()
		local seen = require("@client/seen")
		table.sort(seen)
		local text = table.concat(seen, " ")
		table.clear(seen)
		return text
	end)
	if seen ~= expected then
		error(`{player.id} saw "{seen}" and not "{expected}"`, 2)
	end
end

function helpers.focus(server, id, x)
	server:run(function(id, x)
		game.players:byId(id).focus = x and vec3(x, 0, 0)
	end, id, x)
end

return helpers

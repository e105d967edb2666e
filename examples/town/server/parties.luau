--!strict
-- Players invite each other by id, wherever they are, and a leader can call the party together.

local invited = world:add("RemoteFunction", { name = "invited", accepts = "string", timeout = 20 })

messaging:handle("invite", function(leaderId: string, _: string, player: Player): boolean
	return invited:invokeClient(player, leaderId) == true
end)

messaging:handle("come", function(serverId: string, _: string, player: Player)
	if serverId ~= game.serverId then
		game.fleet:transfer(player, { serverId = serverId })
	end
end)

world:add("RemoteFunction", { name = "invite", accepts = "string" }).onServerInvoke = function(leader: Player, id: string): boolean
	local ok, hasAccepted = pcall(function(): boolean
		return messaging:request({ playerId = id }, "invite", leader.id, 25)
	end)
	return ok and hasAccepted and service("party", leader.id):join(id)
end

world:add("RemoteFunction", { name = "leaveParty", accepts = "string" }).onServerInvoke = function(player: Player, leaderId: string)
	service("party", leaderId):leave(player.id)
end

world:add("RemoteFunction", { name = "gather" }).onServerInvoke = function(leader: Player)
	for _, id in service("party", leader.id):members() do
		-- Those who are offline stay behind.
		task.spawn(pcall, function()
			messaging:request({ playerId = id }, "come", game.serverId)
		end)
	end
end

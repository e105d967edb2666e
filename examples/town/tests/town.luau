--!strict
-- What the tests share.

local town = {}

-- A player on a server of their own.
function town.join(id: string): TestPlayer
	return fleet:join(id, { name = `test {id}`, server = fleet:start() })
end

function town.act(player: TestPlayer, name: string, ...: any): any
	return player:run(function(remote: string, ...: any): any
		return world[remote]:invokeServer(...)
	end, name, ...)
end

-- As it is once the player's mail has come, and has been saved.
function town.purse(id: string): any
	task.wait(6)
	return fleet:read("purses", id)
end

return town

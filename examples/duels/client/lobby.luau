--!strict
-- Catches its breath, and asks for a duel: most often with a partner.

local function askSoon()
	task.wait(1)
	world.duel:fireServer(math.random() < 0.75)
end

Net.AddEvent("noMatch", function(why: string)
	print(`no match: {why}`)
	askSoon()
end)

print(`in the lobby on {game.serverId}`)
askSoon()

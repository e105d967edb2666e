-- A game that does what its players tell it, and prints what happens to it.

local commands = {}
local counts = {}
local closingTime = 0.5

require("./bank")(commands)

Net.AddEvent("do", function(name, ...)
	local player = Net.Sender()
	Net.SendToPlayer(player, "done", pcall(commands[name], player, ...))
end)

game.players.joined:connect(function(player)
	print("joined", player.name)
	counts[player] = { up = 0, down = 0 }
end)

game.players.leaving:connect(function(player, why)
	print("leaving", player.name, why)
	counts[player] = nil
end)

game.draining:connect(function()
	print("draining")
end)

game:bindToClose(function()
	task.wait(closingTime)
	messaging:publish("farewell", game.serverId)
	print("closed")
end)

Event.Add("OnChat", function(player, text)
	print("chat", player.name, text)
end)

messaging:subscribe("news", function(message, from)
	print("news", from, message.text)
	messaging:publish("echo", message)
end)

function commands.about(player)
	return `{player.id} {player.claims.role} {game.place} {player.transferData} {game.reservedData}`
end

function commands.ping(player)
	return player:ping()
end

function commands.tick()
	return game.tick
end

function commands.fail()
	task.spawn(error, "on purpose")
end

function commands.stall(_, seconds)
	local start = os.clock()
	repeat
	until os.clock() - start > seconds
end

function commands.close()
	game:close()
end

function commands.closeSlowly(_, seconds)
	closingTime = seconds
end

-- The fleet

function commands.transferAll(_, key, target, data)
	return game.fleet:transfer(game.players:list(), { [key] = target, data = data })
end

function commands.reserve(_, place, invited, data)
	return game.fleet:reserve(place, { players = { invited }, data = data })
end

function commands.find(_, playerId)
	return game.fleet:find(playerId)
end

function commands.setMode(_, mode)
	game.fleet:setInfo({ mode = mode })
end

function commands.servers(_, place)
	local lines = {}
	for _, server in game.fleet:servers(place) do
		table.insert(lines, `{server.serverId} {server.place} {server.players}/{server.maxPlayers} {server.info.mode}`)
	end
	return table.concat(lines, ", ")
end

-- Numbered traffic with one player

Net.AddEvent("up", function(number)
	local count = counts[Net.Sender()]
	assert(number == count.up + 1, "BROKEN: a message came twice, late or never")
	count.up = number
end)

function commands.received(player)
	return counts[player].up
end

function commands.stream(player, total, bytes)
	task.spawn(function()
		for number = 1, total do
			world:add("Folder", { name = `folder {number}` })
			world:setAttribute("latest", number)
			Net.SendToPlayer(player, "down", number, string.rep("x", bytes))
			task.wait()
		end
	end)
end

-- Numbered traffic between servers

local heard, published = {}, 0

messaging:subscribe("numbers", function(number, from)
	assert(number == (heard[from] or 0) + 1, "BROKEN: a publish came twice, late or never")
	heard[from] = number
end)

messaging.gap:connect(function(topic)
	print("gap", topic)
end)

function commands.publish(_, total)
	task.spawn(function()
		while published < total do
			for _ = 1, 10 do
				published += 1
				messaging:publish("numbers", published)
			end
			task.wait()
		end
	end)
end

function commands.heard(_, from)
	return heard[from] or 0
end

world:add("Remote", { name = "sink", accepts = "number" }).onServer:connect(function() end)

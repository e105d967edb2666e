-- A game for backends, staff and rollouts to act on.

game.players.onAdmit = function(player)
	local build = player.joinData and player.joinData.build
	return build ~= 1, `build {build} is too old`
end

game.players.joined:connect(function(player)
	local purse = player:session("purses", 0)
	purse.onMail = function(coins)
		purse.data += coins
		print(player.id, "has", purse.data)
	end
end)

messaging:subscribe("news", print)

messaging:handle("echo", function(message, from, player)
	return message, from, player and player.id, player and player.joinData
end)

messaging:handle("wait", function(seconds)
	print("waiting")
	task.wait(seconds)
end)

messaging:handle("fail", function()
	task.spawn(error, "on purpose")
	error("no such luck")
end)

messaging:handle("score", function(scores)
	for key, score in scores do
		leaderboard("wins"):submit(key, score, "set", { note = key })
	end
end)

messaging:handle("save", function(count)
	for index = 1, count do
		task.spawn(function()
			store(string.format("store %03d", index)):set("ann", index)
		end)
	end
	store("zebra"):set("bob", "<img src=x onerror=alert(1)>")
end)

messaging:handle("version of", function(name)
	return service(name, "a"):version()
end)

messaging:handle("reserve", function()
	return game.version, game.fleet:reserve("match")
end)

messaging:handle("transfer", function(_, _, player)
	return game.fleet:transfer(player)
end)

-- The commands that use stores. A player whose name starts with "trader" gets a wallet on arrival.

local wallets = {}
local awaited, isStalling = nil, false

-- If a test has asked for this step, says so, and stalls before anything more can happen.
local function step(name)
	if awaited == name then
		awaited, isStalling = nil, true
		print("at the step", name)
	end
end

Event.Add("OnPreTick", function()
	local start = os.clock()
	while isStalling and os.clock() - start < 0.5 do
	end
	isStalling = false
end)

local function open(player)
	local wallet = player:session("wallets", 10)
	wallets[player] = wallet
	wallet.lost:connect(function()
		print("lost", player.name, wallet.active)
	end)
	print("loaded", player.name, wallet.data)
end

game.players.joined:connect(function(player)
	if string.find(player.name, "^trader") then
		local ok, why = pcall(open, player)
		if not ok then
			print("not loaded", player.name, why)
		end
	end
end)

game.players.leaving:connect(function()
	step("leaving")
end)

return function(commands)
	function commands.store(_, verb, ...)
		local things = store("things")
		return things[verb](things, ...)
	end

	function commands.count(_, threads, times)
		local left = threads
		for _ = 1, threads do
			task.spawn(function()
				for _ = 1, times do
					store("things"):update("count", function(count)
						return (count or 0) + 1
					end)
				end
				left -= 1
			end)
		end
		while left > 0 do
			task.wait()
		end
	end

	function commands.hold(_, total)
		for number = 1, total do
			task.spawn(function()
				store("things"):session(`key {number}`).data = number
				total -= 1
			end)
		end
		while total > 0 do
			task.wait()
		end
	end

	function commands.earn(player, items)
		wallets[player].data += items
	end

	function commands.save(player)
		wallets[player]:save()
	end

	function commands.trade(player, otherId, stepName)
		awaited = stepName
		wallets[player].data -= 3
		wallets[game.players:byId(otherId)].data += 3
		step("traded")
		if stepName == "saving" then
			task.spawn(pcall, commands.save, player)
			step("saving")
		elseif stepName == "leaving" then
			game.fleet:transfer(player, { place = "refuge" })
		elseif stepName == "locking" then
			wallets[player]:release()
			task.spawn(pcall, open, player)
			step("locking")
		end
	end
end

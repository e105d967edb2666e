-- A player who leaves while what they have paid for is under way is paid back if it fails.

local server = fleet:start()
server:run(function()
	local full = store("full")
	for _ = 1, 1000 do
		task.spawn(full.send, full, "box", 1)
	end
	task.wait(2)
end)
fleet:write("settings", "jammed", true)

for _, delay in { 0, 0.3 } do
	for _, way in { "missing", "depositInVault", "letter" } do
		local id = `{way} {delay}`
		fleet:join(id)
		fleet:setStoreDelay(delay)
		server:run(function(id, way)
			local player, bank = game.players:byId(id), service("bank", id)
			local purse = player:session("purses", 100)
			task.spawn(function()
				purse.data -= 30
				if way == "letter" then
					assert(not pcall(store("full").send, store("full"), "box", 30))
				else
					assert(not pcall(bank[way], bank, 30))
				end
				purse.data += 30
			end)
			player:kick()
		end, id, way)
		task.wait(8)
		fleet:setStoreDelay(0)
		assert(fleet:read("purses", id) == 100, `{id} has {fleet:read("purses", id)}`)
	end
end

-- A letter that comes while their leaving handlers wait is kept for their next session.
local ann = fleet:join("ann")
server:run(function()
	local player = game.players:byId("ann")
	player:session("purses", 0).onMail = function(coins)
		player:setAttribute("coins", coins)
	end
	game.players.leaving:connect(function()
		store("purses"):send("ann", 5)
		task.wait(3)
	end)
end)
ann:leave()
task.wait(5)
assert(table.concat(fleet:readMail("purses", "ann")) == "5")

-- Somebody else's slow call holds up no other player's purse.
local other = fleet:start()
fleet:join("bob", { server = server })
server:run(function()
	game.players:byId("bob"):session("pockets", 0).data += 1
	task.wait()
	task.spawn(service("bank", "slow").depositSlowly, service("bank", "slow"), 1, 15)
end)
fleet:join("bob", { server = other })
local waited = other:run(function()
	local began = game:now()
	game.players:byId("bob"):session("pockets")
	return game:now() - began
end)
assert(waited < 4, waited)

-- A letter that is still on its way when the leaver's time is up is not refused, since nobody could pay them back.
fleet:allowError("a leaving handler is still waiting")
local cat = fleet:join("cat", { server = other })
other:run(function()
	local purse = game.players:byId("cat"):session("purses", 100)
	game.players.leaving:connect(function(player)
		if player.id == "cat" then
			task.wait(9.7)
			purse.data -= 30
			print("the letter says", pcall(store("full").send, store("full"), "box", 30))
		end
	end)
end)
fleet:setStoreDelay(0.5)
cat:leave()
task.wait(15)
assert(string.find(table.concat(fleet:logs()), "the letter says false unreachable:", 1, true))
assert(fleet:read("purses", "cat") == 70 and table.find(fleet:readMail("full", "box"), 30))
fleet:setStoreDelay(0.02)

-- Writes that other threads make in the same tick as a use of the leaver's session neither hold it nor fail.
local busy = fleet:start()
local dan = fleet:join("dan", { server = busy })
busy:run(function()
	local session = game.players:byId("dan"):session("playtime", 0)
	task.spawn(function()
		while session.active do
			session.data += 1
			task.wait()
		end
		print("dan's session has ended")
	end)
	for index = 1, 3 do
		task.delay(index * 0.05, function()
			for count = 1, 100 do
				store("stats"):set(`{index}`, count)
			end
		end)
	end
end)
task.wait(1)
dan:leave()
task.wait(1)
assert(string.find(table.concat(fleet:logs()), "dan's session has ended", 1, true))
task.wait(15)

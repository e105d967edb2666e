-- Coins go from a purse to a bank, on to another, and back by mail. The payer's node dies at each moment of that.

local keeper = fleet:start()
for moment = 0, 24 do
	local name, payer = `ann {moment}`, fleet:start()
	fleet:write("purses", name, 100)
	task.wait(2)
	fleet:setStoreDelay(0.05)
	payer:run(function(name)
		local purse = store("purses"):session(name)
		task.spawn(function()
			purse.data -= 30
			service("bank", name):deposit(30)
			service("bank", name):pay(`{name}'s savings`, 20)
			service("bank", name):withdraw(name, 5)
		end)
	end, name)
	task.wait(moment * 0.05)
	payer:crash()
	task.wait(15)
	fleet:setStoreDelay(0)
	local total = keeper:run(function(name)
		local purse = store("purses"):session(name)
		purse.onMail = function(coins)
			purse.data += coins
		end
		task.wait(1)
		purse:release()
		return purse.data
	end, name)
	for _, key in { name, `{name}'s savings` } do
		total += (fleet:readService("bank", key) or { coins = 0 }).coins
	end
	assert(total == 100, `{total} coins after a crash at step {moment}`)
end
assert(fleet:read("purses", "ann 0") < 100 and fleet:read("purses", "ann 24") == 75)

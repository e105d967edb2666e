local calling = require("./calling")

local keeper = fleet:start()
local function coins(name)
	return fleet:read("purses", name) + (fleet:readService("bank", name) or { coins = 0 }).coins
end

-- A refund and a second payment cancel out, and the second call is saved all the same.
fleet:write("purses", "ann", { coins = 100 })
local payer = fleet:start()
task.wait(2)
fleet:setStoreDelay(0.02)
payer:run(function()
	local purse = store("purses"):session("ann").data
	purse.coins -= 30
	assert(not pcall(function()
		service("bank", "ann"):withdraw("nobody", 1)
	end))
	purse.coins += 30
	purse.coins -= 30
	task.spawn(function()
		service("bank", "ann"):depositSlowly(30, 2)
	end)
end)
task.wait(1)
payer:crash()
fleet:setStoreDelay(0)
task.wait(20)
assert(fleet:read("purses", "ann").coins == 70 and fleet:readService("bank", "ann").coins == 30)

-- A paid call that the engine gives up on is not refused. It runs again.
fleet:allowError("still waiting after 20 s")
fleet:write("purses", "bob", 100)
fleet:write("settings", "stuck", true)
calling.has(
	keeper:run(function()
		store("purses"):session("bob").data -= 30
		return select(2, pcall(function()
			service("bank", "bob"):depositSlowly(30, 0)
		end))
	end),
	"^timeout:"
)
fleet:write("settings", "stuck", false)
task.wait(5)
assert(fleet:read("purses", "bob") == 70 and coins("bob") == 100)

-- A payment that cancels out a gain leaves its session as it was saved. Its call outlasts a timeout all the same.
fleet:write("purses", "cat", { coins = 100 })
local other = fleet:start()
task.wait(2)
fleet:cutBroker()
other:run(function()
	local purse = store("purses"):session("cat").data
	for index = 1, 8 do
		purse.coins += 30
		purse.coins -= 30
		task.spawn(pcall, function()
			service("bank", `cat {index}`):deposit(30)
		end)
	end
	task.wait(100)
end)
fleet:restoreBroker()
task.wait(10)
for index = 1, 8 do
	assert((fleet:readService("bank", `cat {index}`) or {}).coins == 30, `the gain in bank {index} was lost`)
end

-- A paid method with a bug, whose caller has died before sending the call, is logged with what it was given. It
-- does not run again, since a refusal must not take effect long after.
fleet:write("purses", "dan", 100)
fleet:write("settings", "jammed", true)
local doomed = fleet:start()
task.wait(2)
fleet:cutBroker()
doomed:run(function()
	store("purses"):session("dan").data -= 30
	task.spawn(function()
		service("bank", "dan"):depositInVault(30)
	end)
end)
task.wait(1)
doomed:crash()
fleet:restoreBroker()
task.wait(100)
assert(string.find(table.concat(fleet:logs()), 'method="depositInVault" arguments="[30]"', 1, true))
fleet:write("settings", "jammed", false)
task.wait(70)
assert(fleet:readService("bank", "dan") == nil)

-- Coins that are taken back after a failure are saved at once.
fleet:write("purses", "eve", 100)
fleet:write("settings", "jammed", true)
local refunder = fleet:start()
task.wait(2)
refunder:run(function()
	local purse, bank = store("purses"):session("eve"), service("bank", "eve")
	purse.data -= 30
	assert(not pcall(bank.depositInVault, bank, 30))
	purse.data += 30
end)
task.wait(0.2)
refunder:crash()
assert(fleet:read("purses", "eve") == 100)

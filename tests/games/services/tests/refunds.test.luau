-- A call's refund is sent once if it fails, whatever has become of its caller, and never if it succeeds.

local calling = require("./calling")

fleet:start()
fleet:write("settings", "jammed", true)

local function pay(id, method, argument)
	local purse = store("purses"):session(id, 100)
	local bank = service("bank", id, { refund = { store = "purses", key = id, letter = 30 } })
	purse.data -= 30
	task.spawn(pcall, bank[method], bank, if argument == "unstorable" then print else 30, argument)
end

local function check(id, refunds, banked)
	local found = `{fleet:read("purses", id)} {table.concat(fleet:readMail("purses", id), "+")} {(fleet:readService("bank", id) or {}).coins}`
	assert(found == `70 {refunds} {banked}`, `{id}: {found}`)
end

for _, fate in { "lives", "crashes", "is cut off and crashes" } do
	for _, delay in { 0, 0.3 } do
		local payer = fleet:start()
		task.wait(2)
		fleet:setStoreDelay(delay)
		if fate == "is cut off and crashes" then
			fleet:cutBroker()
		end
		local function id(way)
			return `{way} {fate} {delay}`
		end
		payer:run(pay, id("good"), "depositSlowly", 3)
		payer:run(pay, id("raises"), "depositInVault")
		payer:run(pay, id("unstorable"), "deposit", "unstorable")
		payer:run(pay, id("missing"), "missing")
		payer:run(pay, id("long"), string.rep("m", 200))
		task.wait(2)
		if fate ~= "lives" then
			payer:crash()
		end
		fleet:restoreBroker()
		task.wait(40)
		fleet:setStoreDelay(0)
		check(id("good"), "", 30)
		for _, way in { "raises", "unstorable", "missing", "long" } do
			check(id(way), "30", nil)
		end
	end
end

local server = fleet:start()
server:run(function()
	local purse = store("purses"):session("hasty", 100)
	local bank = service("bank", "hasty", { refund = { store = "purses", key = "hasty", letter = 30 } })
	purse.data -= 30
	local cannotWait = setmetatable({}, { __index = function() return bank:deposit(30) end })
	for _ = 1, 2 do
		assert(not pcall(function()
			return cannotWait.field
		end))
	end
end)
task.wait(5)
check("hasty", "30", nil)

-- The call fails long after its player has left, whose purse is not held for it.
fleet:join("ann", { server = server })
server:run(function()
	local player = game.players:byId("ann")
	local purse = player:session("purses", 100)
	local bank = service("bank", "ann", { refund = { store = "purses", key = "ann", letter = 30 } })
	task.spawn(pcall, function()
		service("bank", "ann"):depositSlowly(0, 15)
	end)
	task.wait(1)
	purse.data -= 30
	task.spawn(pcall, bank.depositInVault, bank, 30)
	player:kick()
end)
task.wait(20)
check("ann", "30", nil)

-- Writes, letters and scores have refunds too. Their players leave before the answer.
server:run(function()
	leaderboard("laps", { order = "lowest" }):submit("cat", 1)
	store("shelves"):session("held", 0)
	for _ = 1, 1000 do
		task.spawn(store("full").send, store("full"), "box", 1)
	end
	task.wait(2)
end)
for way, refunds in { score = "", ["wrong score"] = "30", ["no score"] = "30", write = "30", letter = "30" } do
	fleet:join(way, { server = server })
	server:run(function(way)
		local player = game.players:byId(way)
		local purse, refund = player:session("purses", 100), { store = "purses", key = way, letter = 30 }
		local board = leaderboard("laps", { order = if way == "score" then "lowest" else "highest", refund = refund })
		local shelves, full = store("shelves", { refund = refund }), store("full", { refund = refund })
		purse.data -= 30
		if way == "write" then
			task.spawn(pcall, shelves.set, shelves, "held", 30)
		elseif way == "letter" then
			task.spawn(pcall, full.send, full, "box", 30)
		else
			task.spawn(pcall, board.submit, board, way, if way == "no score" then nil else 30)
		end
		player:kick()
	end, way)
	task.wait(5)
	check(way, refunds, nil)
end

local refund = { store = "purses", key = "bob", letter = 1 }
local function slip(options)
	return server:run(function(options)
		return select(2, pcall(function()
			local bank = service("bank", "bob", options)
			bank:deposit(1)
			bank:deposit(1)
		end))
	end, options)
end
calling.has(slip({ refund = refund }), "a refund is for one call")
calling.has(slip({ refund = refund, saveFirst = false }), "always saved first")
calling.has(slip({ refund = 30 }), "a refund is a table")
calling.has(slip({ refund = { store = "purses", key = "bob" } }), "a refund is a table")
assert(fleet:readService("bank", "bob").coins == 1 and #fleet:readMail("purses", "bob") == 0)
calling.has(calling.from(server)("bank", "bob", "askForRefund"), "a service needs no refund")

-- A refund and a letter go to a mailbox that has room for one. The letter gives way, and the save is made.
local why = server:run(function()
	for _ = 1, 999 do
		task.spawn(store("full").send, store("full"), "nearly", 1)
	end
	task.wait(2)
	local purse = store("purses"):session("crowded", 100)
	local shelves = store("shelves", { refund = { store = "full", key = "nearly", letter = 30 } })
	purse.data -= 30
	task.spawn(shelves.update, shelves, "any", function() end)
	return select(2, pcall(store("full").send, store("full"), "nearly", 1))
end)
calling.has(why, "^full:")
task.wait(2)
assert(fleet:read("purses", "crowded") == 70 and fleet:readMail("full", "nearly")[1000] == 30)

-- A handler that fails has not used the refund up, so its next try can.
fleet:allowError("stays in its mailbox")
server:run(function()
	local purse, tries = store("purses"):session("retried", 100), 0
	local shelves = store("shelves", { refund = { store = "purses", key = "retried", letter = 30 } })
	purse.onMail = function()
		purse.data -= 30
		task.spawn(shelves.set, shelves, "retried", 30)
		tries += 1
		assert(tries > 1, "a slip")
	end
	-- gsub also gives a count, which is not taken for options.
	store(string.gsub("p urses", " ", "")):send("retried", "buy")
end)
task.wait(10)
check("retried", "", nil)
assert(fleet:read("shelves", "retried") == 30)

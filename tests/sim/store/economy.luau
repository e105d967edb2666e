-- Players trade, mail and bank coins at random, as the manual says to, and make slips as they go.
-- FLAW and IS_CALM are defined above this by the test.

local PLAYERS, BANKS = 8, 2
local purses = {}

local function nested(levels)
	local value = {}
	for _ = 1, levels do
		value = { value }
	end
	return value
end

local slips = {
	function() return { [2] = "shield" } end,
	function() return ("Rex 🐕"):sub(1, 6) end,
	function() return { 1, name = "mixed", [true] = 0 / 0, [1.5] = math.huge } end,
	function() return { buffer.create(3), vec3(1, 2, 3), cframe(1, 2, 3) } end,
	function() return print end,
	function() return { world, [print] = 1 } end,
	function(data) return { data } end,
	function() return nested(50) end,
	function() return nil end,
}

local mail

local function receive(purse, letter)
	purse.data.coins += letter.amount
	if math.random() < 0.2 then
		task.spawn(mail, purse)
	end
	local isTired = math.random() < 0.2
	if isTired and FLAW == "NoUndo" then
		-- As if the handler had raised, kept its change, and been given the letter again.
		purse.data.coins += letter.amount
	elseif isTired then
		error("a slip in the handler")
	end
	print("received")
end

game.players.joined:connect(function(player)
	local ok, purse = pcall(player.session, player, "purses")
	if ok then
		purse.onMail = function(letter) receive(purse, letter) end
		purse.lost:connect(function() print("lost") end)
		table.insert(purses, purse)
	end
end)

local function anyPurse()
	for index = #purses, 1, -1 do
		if not purses[index].active then
			table.remove(purses, index)
		end
	end
	return purses[math.random(math.max(#purses, 1))]
end

-- Takes a payment, and gives it back if `spend` is sure not to have used it.
local function pay(purse, what, spend)
	local amount = math.random(9)
	purse.data.coins -= amount
	local ok, result = pcall(spend, amount)
	if ok and result then
		print(what)
	elseif ok or not (result:find("^unreachable:") or result:find("^lost:")) then
		purse.data.coins += amount
		print("refunded")
	end
end

function mail(purse)
	pay(purse, "mailed", function(amount)
		store("purses"):send(`id-{math.random(PLAYERS)}`, { amount = amount })
		return true
	end)
end

local function deposit(purse, bank, isWelcome)
	pay(purse, "deposited", function(amount)
		local written = store("banks"):update(bank, function(held)
			return if isWelcome then { coins = held.coins + amount } else nil
		end)
		return written or FLAW == "UpdateGivesOld"
	end)
end

-- The bank may be locked, turn the coins down or raise an error, long after this script has stopped waiting.
local function depositWithRefund(purse)
	local amount, mood = math.random(9), math.random(3)
	local refund = { store = "purses", key = `id-{math.random(PLAYERS)}`, letter = { amount = amount } }
	local banks = store("banks", { refund = refund })
	purse.data.coins -= amount
	local ok, written = pcall(banks.update, banks, if math.random() < 0.5 then "vault" else "bank 1", function(held)
		assert(mood ~= 1, "the bank is shut")
		return if mood == 2 then nil else { coins = held.coins + amount }
	end)
	if ok and not written then
		print("declined")
	end
end

local actions = {
	function(purse)
		local other, amount = anyPurse(), math.random(9)
		purse.data.junk = slips[math.random(#slips)](purse.data)
		purse.data.coins -= amount
		other.data.coins += amount
		print("traded")
	end,
	mail,
	depositWithRefund,
	function(purse) deposit(purse, `bank {math.random(BANKS)}`, true) end,
	function(purse) pcall(purse.save, purse) end,
}

-- With no refund, only a script that hears of a refusal can pay back, so this needs a database that answers.
if IS_CALM then
	table.insert(actions, function(purse)
		deposit(purse, if math.random() < 0.5 then "vault" else "bank 1", math.random() < 0.5)
	end)
end

task.spawn(function()
	while task.wait(math.random(8)) do
		local ok, vault = pcall(store("banks").session, store("banks"), "vault")
		task.wait(1)
		if ok then
			pcall(vault.release, vault)
		end
	end
end)

game.stepped:connect(function()
	local purse = math.random() < 0.15 and anyPurse()
	if purse then
		actions[math.random(#actions)](purse)
	end
end)

-- The store's contract. It runs as one server's script, on each database.

local same, fails, record, eventually = unpack(require("@shared/prelude"))
local things = store("things")
local cases = {}

local function roundTrip(key, value)
	things:set(key, value)
	return things:get(key)
end

function cases.valuesComeBackExactly()
	local values = {
		true, false, 0, 0.1, -1 / 3, 5e-324, 2.2250738585072014e-308, 1.7976931348623157e308, 2 ^ 53 + 2, -2 ^ 63, 1e22,
		math.huge, "\255", { [2] = 1 }, { 1, a = 2, [true] = 3, [0.5] = 4 }, vec3(0.1, 2, 3), color(1, 0.2, 0), cframe.lookAt(vec3(1, 2, 3), vec3(0, 0, 0)),
		"", "a\0b", "é😀\u{FFFF}\r\n\"\\", "null", {}, { {} }, { a = {} }, { ["\0"] = 1, [""] = 2, ["1"] = { 1, "2", false } },
	}
	for index, value in values do
		same(roundTrip(`value {index}`, value), value)
	end
	same(1 / roundTrip("zero", -0), -math.huge)
	local session = things:session("values")
	session.data = values
	session:release()
	same(things:get("values"), values)
end

function cases.anyTextIsAKeyOrAName()
	local keys = { "", "\0", "a\0b", "a\0c", "A", "a", "a ", "é", "e\u{301}", "'; DROP TABLE outrigger_entries; --", "%", "$1" }
	for index, key in keys do
		store(key):set(key, index)
	end
	for index, key in keys do
		same({ store(key):get(key), (store(key):get("other")) }, { index })
	end
	local wide = {}
	for index = 1, 512 do
		wide[index] = utf8.char(math.random(0x10000, 0x10FFFF))
	end
	local name, key = table.concat(wide, "", 1, 128), table.concat(wide)
	store(name):set(key, 1)
	same(store(name):get(key), 1)
	fails("the limit is 512 characters", things.get, things, key .. "x")
	fails("the limit is 128 characters", store, name .. "x")
	fails("expected a string", things.get, things, 1)
	fails("colon", things.get, "key")
end

function cases.limitsHoldAtTheirEdges()
	local large = string.rep("x", 4 * 2 ^ 20 - 2)
	assert(roundTrip("large", large) == large)
	fails("the limit is 4 MB", things.set, things, "large", large .. "x")
	local deep = 1
	for _ = 1, 32 do
		deep = { deep }
	end
	same(roundTrip("deep", deep), deep)
	fails("32 levels", things.set, things, "deep", { deep })
	fails("value.bag[2]: a function", things.set, things, "deep", { bag = { 1, print } })
	same(things:get("deep"), deep)
end

function cases.aValueCanBeRemoved()
	things:set("gone", 1)
	things:remove("gone")
	things:remove("never there")
	same({ things:get("gone"), (roundTrip("nil", nil)) }, {})
end

function cases.updateGivesWhatItWrote()
	same(things:update("n", function(old) return (old or 0) + 1 end), 1)
	same(things:update("n", function() return nil end), nil)
	same(things:update("n", function() return false end), false)
	same({ pcall(things.update, things, "n", function() error("no luck", 0) end) }, { false, "no luck" })
	fails("cannot wait here", things.update, things, "n", function() task.wait() end)
	fails("the new value: a function", things.update, things, "n", function() return print end)
	same(things:get("n"), false)
end

function cases.writesToAKeyKeepTheirOrderAndOneThatFailsSparesTheRest()
	task.spawn(things.set, things, "order", "a")
	task.spawn(pcall, things.update, things, "order", error)
	task.spawn(things.update, things, "order", function(old) return old .. "b" end)
	same(things:update("order", function(old) return old .. "c" end), "abc")
end

function cases.aSessionStartsFromACopyOfItsDefaultAndLocksItsKey()
	local default = { coins = 5 }
	local session = things:session("locked", default)
	session.data.coins += 1
	same({ default.coins, session.active }, { 5, true })
	fails("locked", things.set, things, "locked", 1)
	fails("locked", things.remove, things, "locked")
	fails("locked", things.update, things, "locked", tostring)
	session:save()
	same(things:get("locked"), { coins = 6 })
	session.data.coins += 1
	session:release()
	session:release()
	fails("released or lost", session.save, session)
	fails("released or lost", function() session.data = 1 end)
	same({ session.active, things:session("locked", default).data }, { false, { coins = 7 } })
	same(things:session("no default").data, {})
end

function cases.aSessionReleasedAndOpenedInOneTickHasItsLastWrite()
	local session = things:session("quick", 1)
	session.data = 2
	task.spawn(session.release, session)
	same(things:session("quick").data, 2)
end

function cases.anEntryThatCannotBeSavedIsLeftOut()
	local bad = store("mixed"):session("bad")
	bad.data = { bag = { world }, coins = 1 }
	bad:release()
	same(store("mixed"):get("bad"), { bag = {}, coins = 1 })
end

function cases.mailIsHandledOnceAndInOrder()
	things:send("box", 1)
	local box = things:session("box")
	box.onMail = function(message)
		table.insert(box.data, message)
	end
	for number = 2, 300 do
		task.spawn(things.send, things, "box", number)
	end
	fails("the limit is 64 KB", things.send, things, "box", string.rep("x", 2 ^ 16))
	eventually(function() return box.data[300] end)
	box:release()
	box = things:session("box")
	box.onMail = error
	task.wait(1)
	for number = 1, 301 do
		same(box.data[number], if number <= 300 then number else nil)
	end
end

function cases.aMailboxHoldsAThousandLetters()
	for _ = 1, 999 do
		task.spawn(things.send, things, "full", 0)
	end
	things:send("full", 0)
	fails("full: 1000 letters", things.send, things, "full", 0)
end

function cases.aPlayersSessionIsReleasedAfterLeavingHandlersThatWait()
	local player = eventually(function() return game.players:list()[1] end)
	local session = player:session("players", { visits = 0 })
	local lost = record(session.lost)
	game.players.leaving:connect(function()
		task.wait(0.3)
		player:session("players").data.visits += 1
	end)
	player:kick()
	eventually(function() return not session.active end)
	fails("the player has left", player.session, player, "players")
	same({ store("players"):session(player.id).data, lost }, { { visits = 1 }, {} })
end

local failures = {}
for name, case in cases do
	local ok, why = pcall(case)
	if not ok then
		table.insert(failures, `{name}: {why}`)
	end
end
print(`failures: [{table.concat(failures, "; ")}]`)

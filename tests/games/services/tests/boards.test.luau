local calling = require("./calling")

local server = fleet:start()
server:run(function()
	local function keys(rows)
		local all = {}
		for _, row in rows do
			table.insert(all, `{row.rank} {row.key} {row.score}`)
		end
		return table.concat(all, ", ")
	end
	local function refuses(why, object, method, ...)
		local _, message = pcall(object[method], object, ...)
		assert(string.find(tostring(message), why, 1, true), `{method}: {message}`)
	end

	local board = leaderboard("wins")
	assert(board:rank("ann") == nil and #board:top(5) == 0 and #board:around("ann", 3) == 0)
	board:submit("ann", 5, nil, { name = "Ann" })
	board:submit("bob", 7)
	board:submit("cat", 5)
	board:submit("ann", 4, "best", { name = "worse" })
	assert(keys(board:top(10)) == "1 bob 7, 2 ann 5, 3 cat 5")
	board:submit("cat", 2, "add")
	board:submit("bob", 1, "set")
	assert(keys(board:top(2, 1)) == "2 ann 5, 3 bob 1" and keys(board:around("cat", 2)) == "1 cat 7, 2 ann 5")
	local rank, row = board:rank("ann")
	assert(rank == 2 and row.data.name == "Ann")
	board:remove("cat")
	assert(board:rank("ann") == 1)

	refuses("other order", leaderboard("wins", { order = "lowest" }), "submit", "ann", 0)
	refuses("a score must be", board, "submit", "ann", 0 / 0)
	refuses("a score must be", board, "submit", "ann", math.huge)
	refuses("the mode is", board, "submit", "ann", 1, "max")
	refuses("1 KB", board, "submit", "ann", 1, "set", string.rep("x", 1024))
	refuses("too long", board, "rank", string.rep("x", 513))
	refuses("count must be", board, "top", 1001)
	refuses("skip must be", board, "top", 1, -1)
	board:delete()
	leaderboard("wins", { order = "lowest" }):submit("ann", 3)
	board:submit("ann", 2)
	assert(keys(board:top(10)) == "1 ann 2")

	local things = store("things")
	for _, key in { "a", "b 1", "b 2", "b 3", "c" } do
		things:set(key, 1)
	end
	things:session("b 0")
	assert(table.concat(things:list("b "), ",") == "b 1,b 2,b 3")
	assert(table.concat(things:list("b ", "b 1", 1), ",") == "b 2" and #things:list("") == 5)
	refuses("limit must be", things, "list", "", nil, 0.5)
end)

-- A method's scores are saved with its data, or not at all.
local call = calling.from(server)
call("bank", "red", "award", "ann")
calling.has(call("bank", "red", "award", "ann", true), "^failed:")
assert(server:run(function()
	return leaderboard("red"):top(1)[1].score
end) == 1)

-- A score and the session that paid for it are saved together, whenever the server dies.
for moment = 0, 8 do
	local name, payer = `ann {moment}`, fleet:start()
	fleet:write("purses", name, 10)
	fleet:setStoreDelay(0.1)
	payer:run(function(name)
		local purse = store("purses"):session(name)
		task.spawn(function()
			for _ = 1, 10 do
				purse.data -= 1
				leaderboard("gifts"):submit(name, 1, "add")
			end
		end)
	end, name)
	task.wait(0.3 + moment * 0.05)
	payer:crash()
	task.wait(1)
	local given = server:run(function(name)
		return select(2, leaderboard("gifts"):rank(name)).score
	end, name)
	assert(given < 10 and given + fleet:read("purses", name) == 10)
end

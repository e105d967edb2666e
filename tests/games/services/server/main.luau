-- Publishing on "work" has every server make calls and print them, for `tests/history.rs` to check.

local mode, count = nil, 0

local function work()
	while mode do
		count += 1
		local tag, key = `{game.serverId}:{count}`, `k{math.random(6)}`
		local method = ({ "add", "add", "count", "addAndFail", "addSlowly", "addThrough" })[math.random(6)]
		local began, ok, result = game:now(), nil, nil
		if mode == "careless" then
			-- The control: the same list, with no owner.
			method = "add"
			ok, result = pcall(function()
				local list = store("log"):get(key) or {}
				table.insert(list, tag)
				store("log"):set(key, list)
				return #list
			end)
		else
			local log = service("log", if method == "addThrough" then `by {key}` else key)
			ok, result = pcall(log[method], log, tag, key)
		end
		print("call", key, method, tag, began, game:now(), if ok then result else string.match(result, "^%a+"))
		task.wait(math.random() * 0.4)
	end
	print("rested")
end

local function begin(given)
	local wasIdle = not mode
	mode = given
	for _ = 1, if wasIdle and mode then 3 else 0 do
		task.spawn(work)
	end
end

messaging:subscribe("work", begin)

-- On some servers each call is saved with a session.
messaging:subscribe("save", function()
	if math.random() < 0.5 then
		local session = store("servers"):session(game.serverId, 0)
		while task.wait() do
			if session.active then
				session.data += 1
			end
		end
	end
end)

messaging:handle("where", function(message, from, player)
	print("handled", message)
	return game.serverId, from, player and player.id
end)

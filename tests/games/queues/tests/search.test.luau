-- A pass agrees with trying every line-up, on small random queues.

fleet:start():run(function()
	local search = require("../services/.queues/search")

	local function isPossible(tickets, index, rooms, low, high, range)
		if high - low > range or rooms[1] < 0 or rooms[2] < 0 then
			return false
		elseif rooms[1] + rooms[2] == 0 or index > #tickets then
			return rooms[1] + rooms[2] == 0
		end
		local it = tickets[index]
		local lower, higher = math.min(low, it.skill), math.max(high, it.skill)
		return isPossible(tickets, index + 1, { rooms[1] - it.size, rooms[2] }, lower, higher, range)
			or isPossible(tickets, index + 1, { rooms[1], rooms[2] - it.size }, lower, higher, range)
			or isPossible(tickets, index + 1, rooms, low, high, range)
	end

	local found = 0
	for _ = 1, 400 do
		task.wait()
		local teamSize, range, tickets = math.random(3), math.random(0, 12), {}
		for index = 1, math.random(10) do
			tickets[index] = { pool = "", skill = math.random(20), size = math.random(teamSize), since = index }
		end
		local rules = { teams = 2, teamSize = teamSize, skillRange = range, widenPerSecond = 0, settleAfter = math.huge }
		local pass = { rules = rules, now = 100, most = 100, accepts = type, breathe = os.clock }
		for _, match in search(pass, tickets, {}) do
			local low, high = math.huge, -math.huge
			for _, team in match do
				local players = 0
				for _, ticket in team do
					assert(not ticket.isTaken, "a ticket is in two matches")
					ticket.isTaken, players = true, players + ticket.size
					low, high = math.min(low, ticket.skill), math.max(high, ticket.skill)
				end
				assert(players == teamSize and high - low <= range)
			end
			found += 1
		end
		for index = #tickets, 1, -1 do
			if tickets[index].isTaken then
				table.remove(tickets, index)
			end
		end
		assert(not isPossible(tickets, 1, { teamSize, teamSize }, math.huge, -math.huge, range), "a match was missed")
	end
	assert(found > 200)
end)

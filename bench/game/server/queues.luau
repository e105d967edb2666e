--!strict
-- The matchmaker's pass over a queue of three against three, with parties. It prints milliseconds.

local settings = require("@shared/settings")
local search = require("../services/.queues/search")

local RULES = { teams = 2, teamSize = 3, skillRange = settings.range, widenPerSecond = 0, minPlayers = 6, settleAfter = math.huge }
local SIZES = { 1, 1, 1, 2, 3 }

--- The median of several passes, each with the sorting that comes before it, and how many matches the last found.
local function time(count: number): (number, number)
	local times: { number }, found = {}, 0
	for round = 1, 9 do
		local tickets = {}
		for index = 1, count do
			local skill = count * (math.random() + math.random())
			tickets[index] = { pool = "", skill = skill, size = SIZES[math.random(#SIZES)], since = math.random() }
		end
		task.wait()
		local began = os.clock()
		table.sort(tickets, function(a: any, b: any): boolean
			return a.since < b.since
		end)
		found = #search({ rules = RULES, now = 1, most = count, accepts = type, breathe = os.clock }, tickets, {})
		times[round] = 1000 * (os.clock() - began)
	end
	table.sort(times)
	return times[5], found
end

local few = time(1000)
print("done", few, time(10_000))

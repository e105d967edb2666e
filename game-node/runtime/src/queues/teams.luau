--!strict
-- Seats tickets in teams, and evens out the teams' skill. A party is never split.

type Ticket = { skill: number, size: number, [string]: any }
type Run = { first: number, last: number, size: number, sum: number }

-- A search that takes more steps than this is given up.
local MAX_STEPS = 2000
local BALANCING_ROUNDS = 4

local Teams = {}

-- Fills exactly `total` seats, spread evenly over the teams, with the first ticket and the earliest of the others.
function Teams.fill(tickets: { Ticket }, count: number, total: number): { { Ticket } }?
	local teams: { { Ticket } }, rooms: { number } = {}, {}
	for team = 1, count do
		teams[team], rooms[team] = {}, (total + count - team) // count
	end
	local playersFrom: { number } = table.create(#tickets + 1, 0)
	for index = #tickets, 1, -1 do
		playersFrom[index] = playersFrom[index + 1] + tickets[index].size
	end
	-- Once a ticket is passed over, a later one of its size could do no better.
	local isPassed: { [number]: boolean } = {}
	local steps = 0

	local function seat(index: number, open: number): boolean
		steps += 1
		if open == 0 or playersFrom[index] < open or steps > MAX_STEPS then
			return open == 0
		end
		local size = tickets[index].size
		if isPassed[size] then
			return seat(index + 1, open)
		end
		for team, room in rooms do
			if room >= size and table.find(rooms, room) == team then
				rooms[team] -= size
				if seat(index + 1, open - size) then
					table.insert(teams[team], 1, tickets[index])
					return true
				end
				rooms[team] += size
			end
		end
		isPassed[size] = true
		local isFilled = index > 1 and seat(index + 1, open)
		isPassed[size] = false
		return isFilled
	end

	return if seat(1, total) then teams else nil
end

-- Each ticket of a team, alone and with those that follow it, up to this many players.
local function runsOf(team: { Ticket }, most: number): { Run }
	local runs: { Run } = {}
	for first = 1, #team do
		local size, sum = 0, 0
		for last = first, #team do
			size, sum = size + team[last].size, sum + team[last].skill * team[last].size
			if size > most then
				break
			end
			table.insert(runs, { first = first, last = last, size = size, sum = sum })
		end
	end
	return runs
end

local function moveRun(run: Run, from: { Ticket }, to: { Ticket })
	for _ = run.first, run.last do
		table.insert(to, table.remove(from, run.first) :: Ticket)
	end
end

-- Swaps equal numbers of players for as long as that brings two teams' mean skills closer.
function Teams.balance(teams: { { Ticket } })
	local sums: { number }, sizes: { number } = table.create(#teams, 0), table.create(#teams, 0)
	local largest = 1
	for index, team in teams do
		for _, ticket in team do
			sums[index] += ticket.skill * ticket.size
			sizes[index] += ticket.size
			largest = math.max(largest, ticket.size)
		end
	end

	local function swapBest(a: number, b: number): boolean
		local gap, others = sums[a] / sizes[a] - sums[b] / sizes[b], runsOf(teams[b], largest)
		local least, best: { Run } = math.abs(gap), {}
		for _, one in runsOf(teams[a], largest) do
			for _, other in others do
				local newGap = math.abs(gap + (other.sum - one.sum) * (1 / sizes[a] + 1 / sizes[b]))
				if one.size == other.size and newGap < least - 1e-9 then
					least, best = newGap, { one, other }
				end
			end
		end
		if #best > 0 then
			moveRun(best[1], teams[a], teams[b])
			moveRun(best[2], teams[b], teams[a])
			sums[a] += best[2].sum - best[1].sum
			sums[b] -= best[2].sum - best[1].sum
		end
		return #best > 0
	end

	for _ = 1, BALANCING_ROUNDS do
		local hasSwapped = false
		for a = 1, #teams do
			for b = a + 1, if sizes[a] > 1 then #teams else 0 do
				hasSwapped = swapBest(a, b) or hasSwapped
			end
		end
		if not hasSwapped then
			return
		end
	end
end

return Teams

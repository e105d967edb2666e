--!strict
-- One pass over a queue's tickets. Running matches get their replacements, and then each ticket in turn, from
-- the oldest, is given the oldest company that suits it.

local Pool = require("./pool")
local Teams = require("./teams")

type Ticket = { pool: string, skill: number, size: number, since: number, age: number, refused: Refused?, [string]: any }
-- The tickets that have lately been in refused line-ups with an older one.
type Refused = { since: number, tickets: { Ticket } }
type Match = { { Ticket } }
type Rules = { teams: number, teamSize: number, skillRange: number, widenPerSecond: number, minPlayers: number, settleAfter: number }
type Pass = {
	rules: Rules,
	now: number,
	-- It stops once it has found this many matches.
	most: number,
	accepts: (Match) -> boolean,
	-- Is called for each ticket, and may wait.
	breathe: () -> (),
}

-- How many line-ups a ticket is offered in one pass.
local MAX_TRIES = 8
-- A ticket's refusals are remembered for a second, and a tenth more for each, so that later passes reach further.
local MEMORY_TIME, MEMORY_TIME_EACH, MAX_REFUSED = 1, 0.1, 256

local function rangeFor(pass: Pass, ticket: Ticket): number
	return pass.rules.skillRange + pass.rules.widenPerSecond * math.max(pass.now - ticket.since, 0)
end

local function spread(match: Match): number
	local low: number, high: number = math.huge, -math.huge
	for _, team in match do
		for _, ticket in team do
			low, high = math.min(low, ticket.skill), math.max(high, ticket.skill)
		end
	end
	return (high :: number) - low
end

-- The fullest match for `first` with skills from `low` to `high`, and the oldest other ticket there.
local function fillFrom(pass: Pass, pool: any, first: Ticket, low: number, high: number): (Match?, Ticket?)
	local rules = pass.rules
	local seats = rules.teams * rules.teamSize
	local tickets: { Ticket }, players: number = { first }, first.size
	for _, age: number in Pool.gather(pool, low, high, rules.teams, rules.teamSize) do
		local ticket: Ticket = pool.tickets[age]
		table.insert(tickets, ticket)
		players += ticket.size
	end
	local least = if pass.now - first.since >= rules.settleAfter then rules.minPlayers else seats
	for total = math.min(players, seats), least, -1 do
		local match = Teams.fill(tickets, rules.teams, total)
		if match then
			return match, tickets[2]
		end
	end
	return nil, nil
end

-- No two skills of a match are further apart than its oldest ticket's range.
local function findMatch(pass: Pass, pool: any, first: Ticket): Match?
	local skill, range = first.skill, rangeFor(pass, first)
	local match, second = fillFrom(pass, pool, first, skill - range, skill + range)
	if not match or not second or spread(match) <= range then
		return match
	end
	local lows: { number } = Pool.skillsBelow(pool, first.age, skill - range, 4 * pass.rules.teams * pass.rules.teamSize)
	table.insert(lows, 1, (skill + second.skill - range) / 2)
	table.insert(lows, skill)
	table.insert(lows, skill - range)
	for _, low in lows do
		match = fillFrom(pass, pool, first, low, low + range)
		if match then
			break
		end
	end
	return match
end

-- Takes those that `first` has lately been refused with out of the pool, and gives their ages.
local function setRefusedAside(pass: Pass, pool: any, first: Ticket): { number }
	local ages: { number }, refused = {}, first.refused
	if not refused or pass.now > refused.since + MEMORY_TIME + MEMORY_TIME_EACH * math.min(#refused.tickets, MAX_REFUSED) then
		first.refused = nil
		return ages
	end
	for _, ticket in refused.tickets do
		if pool.tickets[ticket.age] == ticket and Pool.has(pool, ticket.age) then
			table.insert(ages, ticket.age)
			Pool.remove(pool, ticket.age)
		end
	end
	return ages
end

-- Takes the tickets of the match that it gives out of the pool.
local function takeMatch(pass: Pass, pool: any, first: Ticket): Match?
	local setAside = setRefusedAside(pass, pool, first)
	local taken: Match? = nil
	for _ = 1, MAX_TRIES do
		local match = findMatch(pass, pool, first)
		if not match then
			break
		end
		Teams.balance(match)
		local others: { number } = {}
		for _, team in match do
			for _, ticket in team do
				if ticket ~= first then
					table.insert(others, ticket.age)
				end
			end
		end
		taken = if pass.accepts(match) then match else nil
		if taken or #others == 0 then
			for _, age in others do
				Pool.remove(pool, age)
			end
			break
		end
		local blamed = others[math.random(#others)]
		local refused: Refused = first.refused or { since = pass.now, tickets = {} }
		first.refused = refused
		table.insert(refused.tickets, pool.tickets[blamed] :: Ticket)
		table.insert(setAside, blamed)
		Pool.remove(pool, blamed)
	end
	Pool.putBack(pool, setAside)
	return taken
end

local function takeReplacements(pass: Pass, pool: any, vacancy: Ticket): { Ticket }
	local range, open = rangeFor(pass, vacancy), vacancy.size
	local taken: { Ticket } = {}
	for _, age: number in Pool.gather(pool, vacancy.skill - range, vacancy.skill + range, 1, open) do
		local ticket: Ticket = pool.tickets[age]
		if ticket.size <= open and ticket.server ~= vacancy.server then
			open -= ticket.size
			table.insert(taken, ticket)
			Pool.remove(pool, age)
		end
	end
	return taken
end

-- Both lists are in order, oldest first. Gives the new matches, and the tickets for each vacancy that has any.
return function(pass: Pass, tickets: { Ticket }, vacancies: { Ticket }): ({ Match }, { [Ticket]: { Ticket } })
	local members: { [string]: { Ticket } } = {}
	for _, ticket in tickets do
		members[ticket.pool] = members[ticket.pool] or {}
		table.insert(members[ticket.pool], ticket)
		ticket.age = #members[ticket.pool]
	end
	local pools: { [string]: any } = {}
	for name, list in members do
		pools[name] = Pool.new(list)
	end

	local matches: { Match }, replacements: { [Ticket]: { Ticket } } = {}, {}
	for _, vacancy in vacancies do
		local taken = if pools[vacancy.pool] then takeReplacements(pass, pools[vacancy.pool], vacancy) else {}
		if #taken > 0 then
			replacements[vacancy] = taken
		end
	end
	for _, first in tickets do
		local pool = pools[first.pool]
		if #matches >= pass.most then
			break
		elseif Pool.has(pool, first.age) then
			-- If no match fits it as the oldest, none of a younger ticket's would.
			Pool.remove(pool, first.age)
			local match = takeMatch(pass, pool, first)
			if match then
				table.insert(matches, match)
			end
			pass.breathe()
		end
	end
	return matches, replacements
end

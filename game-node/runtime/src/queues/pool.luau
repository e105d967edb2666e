--!strict
-- The tickets of one pool during a pass. It finds the oldest in any span of skill in logarithmic time.
--
-- A ticket's age is its index in the list that the pool was made of, oldest first. Each size of party has a
-- tree whose leaves are in the order of skill, and whose every node has the least age below it.

type Ticket = { skill: number, size: number, [string]: any }
type Pool = {
	tickets: { Ticket },
	-- By position, which is the order of skill.
	skills: { number },
	ages: { number },
	-- By age.
	positions: { number },
	leaves: number,
	trees: { [number]: { number } },
}

local NONE = math.huge

local Pool = {}

local function set(pool: Pool, age: number, value: number)
	local tree, node = pool.trees[pool.tickets[age].size], pool.leaves + pool.positions[age] - 1
	tree[node] = value
	while node > 1 do
		node //= 2
		local least = math.min(tree[2 * node], tree[2 * node + 1])
		if tree[node] == least then
			break
		end
		tree[node] = least
	end
end

local function oldest(pool: Pool, tree: { number }, first: number, last: number): number
	local least, left, right = NONE, pool.leaves + first - 1, pool.leaves + last
	while left < right do
		if left % 2 == 1 then
			least = math.min(least, tree[left])
		end
		if right % 2 == 1 then
			least = math.min(least, tree[right - 1])
		end
		left, right = (left + 1) // 2, right // 2
	end
	return least
end

-- How many skills are below this one, or with `isIncluded` no greater.
local function countBelow(skills: { number }, skill: number, isIncluded: boolean): number
	local low, high = 0, #skills
	while low < high do
		local middle = (low + high + 1) // 2
		if skills[middle] < skill or (isIncluded and skills[middle] == skill) then
			low = middle
		else
			high = middle - 1
		end
	end
	return low
end

function Pool.new(tickets: { Ticket }): Pool
	local pool: Pool = { tickets = tickets, skills = {}, ages = {}, positions = table.create(#tickets, 0), leaves = 1, trees = {} }
	local byAge: { number } = table.create(#tickets, 0)
	for age, ticket in tickets do
		pool.ages[age], byAge[age] = age, ticket.skill
	end
	table.sort(pool.ages, function(a: number, b: number): boolean
		return byAge[a] < byAge[b]
	end)
	while pool.leaves < #tickets do
		pool.leaves *= 2
	end
	for position, age in pool.ages do
		local size = tickets[age].size
		pool.skills[position], pool.positions[age] = byAge[age], position
		pool.trees[size] = pool.trees[size] or table.create(2 * pool.leaves, NONE)
		pool.trees[size][pool.leaves + position - 1] = age
	end
	for _, tree in pool.trees do
		for node = pool.leaves - 1, 1, -1 do
			tree[node] = math.min(tree[2 * node], tree[2 * node + 1])
		end
	end
	return pool
end

function Pool.has(pool: Pool, age: number): boolean
	return pool.trees[pool.tickets[age].size][pool.leaves + pool.positions[age] - 1] ~= NONE
end

function Pool.remove(pool: Pool, age: number)
	set(pool, age, NONE)
end

function Pool.putBack(pool: Pool, ages: { number })
	for _, age in ages do
		set(pool, age, age)
	end
end

-- The ages, in order, of the oldest tickets with a skill from `low` to `high`. Of each size, it gives as many
-- as would fit in that many teams with that many seats.
function Pool.gather(pool: Pool, low: number, high: number, teams: number, seats: number): { number }
	local first, last = countBelow(pool.skills, low, false) + 1, countBelow(pool.skills, high, true)
	local found: { number } = {}
	for size, tree in pool.trees do
		for _ = 1, teams * (seats // size) do
			local age = oldest(pool, tree, first, last)
			if age == NONE then
				break
			end
			table.insert(found, age)
			set(pool, age, NONE)
		end
	end
	Pool.putBack(pool, found)
	table.sort(found)
	return found
end

-- The different skills of the nearest tickets below this one, down to `low`.
function Pool.skillsBelow(pool: Pool, age: number, low: number, most: number): { number }
	local found: { number } = {}
	local own = pool.positions[age]
	for position = own - 1, math.max(own - most, 1), -1 do
		local skill = pool.skills[position]
		if skill < low then
			break
		elseif skill ~= found[#found] and Pool.has(pool, pool.ages[position]) then
			table.insert(found, skill)
		end
	end
	return found
end

return Pool

--!strict
-- `game.fleet:queue`. Every server of a game that has queues runs this before its own scripts.

require("./holds")
local Syncing = require("./syncing")
local Tickets = require("./tickets")
local settings = require("./settings")

type Options = { skill: number?, pool: string?, data: any }

local MAX_POOL_BYTES, MAX_ID_BYTES = 128, 256
local MAX_SKILL = 1e15

local lastTicket, lastSince = 0, 0

local function check(holds: any, why: string, depth: number)
	if not holds then
		error(why, depth + 2)
	end
end

local function isWhole(number: any, least: number, most: number): boolean
	return type(number) == "number" and number % 1 == 0 and number >= least and number <= most
end

-- An object with these members, of which the `optional` ones may be nil.
local function objectOf(what: string, members: { [string]: any }, optional: { string }): unknown
	local function member(_: any, name: string): any
		check(members[name] ~= nil or table.find(optional, name), `{what} has no member "{name}"`, 1)
		return members[name]
	end
	return table.freeze(setmetatable({}, { __index = member }))
end

local function newTicket(queue: string, options: Options, defaults: Options): any
	check(type(options) == "table", "the options must be a table", 2)
	for name in options :: any do
		check(table.find({ "skill", "pool", "data" }, name), `there is no option "{name}"; there are skill, pool, data`, 2)
	end
	local skill, pool = options.skill or defaults.skill or 0, options.pool or defaults.pool or ""
	check(type(skill) == "number" and math.abs(skill) <= MAX_SKILL, "skill must be a number from -1e15 to 1e15", 2)
	check(type(pool) == "string" and #pool <= MAX_POOL_BYTES, `pool must be a string of at most {MAX_POOL_BYTES} bytes`, 2)
	-- The tickets of one tick keep their order.
	lastTicket, lastSince = lastTicket + 1, math.max(game:now(), lastSince + 1e-6)
	return {
		id = string.format("%s.%x.%d", game.serverId, math.floor(lastSince * 1000), lastTicket),
		queue = queue,
		players = {},
		pool = pool,
		skill = skill,
		data = settings.native.copyData(options.data),
		since = lastSince,
		busyUntil = 0,
		shown = { status = "waiting" },
		waiters = {},
	}
end

local function open(ticket: any): unknown
	ticket.sentinel = task.delay(2 * settings.queues[ticket.queue].maxWait + 60, function() end)
	Syncing.hurry(ticket.queue)
	local refusal = Tickets.add(ticket)
	if refusal then
		error(refusal, 0)
	end
	Syncing.hurry(ticket.queue)
	local shown = ticket.shown
	shown.id = ticket.id
	function shown.wait(): (string, string)
		while shown.status == "waiting" do
			table.insert(ticket.waiters, coroutine.running())
			coroutine.yield()
		end
		return shown.status, shown.reason
	end
	function shown.cancel(): boolean
		while shown.status == "waiting" and Tickets.isPromised(ticket) do
			task.wait()
		end
		Tickets.finish(ticket, "cancelled", "the ticket has been cancelled")
		return shown.status ~= "matched"
	end
	return objectOf("a ticket", shown, { "reason", "serverId" })
end

local function idsOf(players: any): { string }
	local ids: { string } = {}
	for _, player: any in if type(players) == "table" then players else { players } do
		local id: string = if typeof(player) == "Player" then player.id else player
		check(type(id) == "string" and #id > 0 and #id <= MAX_ID_BYTES, "a ticket is for a player or an id, or a list of them", 2)
		check(not table.find(ids, id), `"{id}" is in the party twice`, 2)
		table.insert(ids, id)
	end
	table.sort(ids)
	return ids
end

local function endVacancies()
	for _, ticket in if Syncing.isDraining then Tickets.live else {} do
		if ticket.team then
			Tickets.finish(ticket, "cancelled", "the server is closing")
		end
	end
end

local function queueNamed(name: string): unknown
	local queue: { [string]: any }, rules = {}, settings.queues[name]
	local object = objectOf("a queue", queue, {})

	function queue.join(self: any, players: any, options: Options?): unknown
		check(self == object, "call the methods of a queue with a colon", 1)
		local ticket = newTicket(name, options or {}, {})
		ticket.players = idsOf(players)
		ticket.size = #ticket.players
		check(isWhole(ticket.size, 1, rules.teamSize), `a party in this queue has from 1 to {rules.teamSize} players`, 1)
		return open(ticket)
	end

	function queue.backfill(self: any, team: number, seats: number, options: Options?): unknown
		check(self == object, "call the methods of a queue with a colon", 1)
		check(isWhole(team, 1, rules.teams), `the team must be from 1 to {rules.teams}`, 1)
		check(isWhole(seats, 1, rules.teamSize), `the seats must be from 1 to {rules.teamSize}`, 1)
		local match = game.reservedData
		local vacancy = newTicket(name, options or {}, if type(match) == "table" and match.queue == name then match else {})
		vacancy.team, vacancy.size = team, seats
		local handle = open(vacancy)
		endVacancies()
		return handle
	end

	function queue.stats(): unknown
		return service(settings.service, name, { saveFirst = false }):stats()
	end

	return object
end

game.draining:connect(function()
	Syncing.isDraining = true
	endVacancies()
end)

local queues: { [string]: unknown } = {}
for name in settings.queues do
	queues[name] = queueNamed(name)
end
return queues

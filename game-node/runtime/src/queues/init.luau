--!strict
-- The matchmaker's service, with a key for each queue. It proposes matches, and servers see them through.
--
-- It saves nothing. Each server tells it what has changed among its own tickets, twice a second, and tells it
-- everything again if the key has moved. So a proposal is only ever a hint, and may be wrong or lost.

local search = require("@self/search")
local settings = require("@self/settings")

-- A ticket, or with `isVacancy` a running match's open seats.
type Entry = {
	id: string,
	players: { string },
	size: number,
	pool: string,
	skill: number,
	data: any,
	since: number,
	isVacancy: boolean?,
	-- How many seconds to leave it out of passes, and then the time until which it is.
	rest: number,
	server: string,
	-- The same for every ticket of these players.
	party: string,
}
-- What a server says of itself. The rules are its own version's.
type Caller = { id: string, version: string, isDraining: boolean, rules: any }
type Server = { serial: number, heard: number, version: string, entries: { [string]: Entry }, replacements: { any } }
type State = {
	servers: { [string]: Server },
	-- When each party began to wait, for those whose ticket has been cut off by a drain or a crash.
	seniority: { [string]: { since: number, expires: number } },
	-- How long the last tickets to be matched had waited.
	waits: { number },
	-- By version: when its next pass is due, and when one of its servers last said that it was not draining.
	nextPass: { [string]: number },
	stayed: { [string]: number },
}
type Self = { key: string, state: State? }

local PASS_INTERVAL = 0.2
local SERVER_SILENCE = 3
-- How long a proposal has to reach its tickets' servers.
local PROPOSAL_TIME = 3
local SENIORITY_TIME = 60
local STAYING_TIME = 10
local RECENT_WAITS = 100
-- How long the tickets rest over which the accept function has run out of time.
local OVERRUN_REST = 10

local queue: { [string]: any } = {}

local function keepSeniority(state: State, entry: Entry)
	if not entry.isVacancy then
		state.seniority[entry.party] = { since = entry.since, expires = game:now() + SENIORITY_TIME }
	end
end

local function forget(state: State, serverId: string)
	for _, entry in state.servers[serverId].entries do
		keepSeniority(state, entry)
	end
	state.servers[serverId] = nil
end

local function stateOf(self: Self): State
	local state: State = self.state or { servers = {}, seniority = {}, waits = {}, nextPass = {}, stayed = {} }
	self.state = state
	return state
end

local function sweep(state: State)
	for serverId, server in state.servers do
		if game:now() > server.heard + SERVER_SILENCE then
			forget(state, serverId)
		end
	end
	for party, place in state.seniority do
		if game:now() > place.expires then
			state.seniority[party] = nil
		end
	end
end

local function hearEnding(state: State, entry: Entry, status: string)
	state.seniority[entry.party] = nil
	if status == "moved" then
		keepSeniority(state, entry)
	elseif status == "matched" and not entry.isVacancy then
		table.insert(state.waits, game:now() - entry.since)
		if #state.waits > RECENT_WAITS then
			table.remove(state.waits, 1)
		end
	end
end

-- The tickets and the vacancies that are not resting, oldest first. They are those of one version, and of any
-- other whose servers all seem to be draining.
local function lineUp(state: State, caller: Caller): ({ Entry }, { Entry })
	local tickets: { Entry }, vacancies: { Entry }, now = {}, {}, game:now()
	for _, server in state.servers do
		local isLeaving = now > (state.stayed[server.version] or 0) + STAYING_TIME
		local isWelcome = server.version == caller.version or (isLeaving and not caller.isDraining)
		for _, entry in if isWelcome then server.entries else {} do
			local place = state.seniority[entry.party]
			entry.since = if place then math.min(place.since, entry.since) else entry.since
			if entry.rest <= now then
				table.insert(if entry.isVacancy then vacancies else tickets, entry)
			end
		end
	end
	for _, list in { tickets, vacancies } do
		table.sort(list, function(a: Entry, b: Entry): boolean
			return a.since < b.since
		end)
	end
	return tickets, vacancies
end

local function describe(teams: { { Entry } }): unknown
	local match: { pool: string, teams: { { any } } } = { pool = teams[1][1].pool, teams = {} }
	for index, team in teams do
		match.teams[index] = {}
		for _, entry in team do
			local players, waited = table.clone(entry.players), game:now() - entry.since
			table.insert(match.teams[index], { players = players, skill = entry.skill, data = entry.data, waited = waited })
		end
	end
	return match
end

-- Asks the studio's function, in a thread of its own so that an endless loop ends only that.
local function judge(name: string, teams: { { Entry } }): boolean
	local verdict: boolean? = nil
	local function refuse(why: any)
		settings.native.logError(`the accept function of the queue "{name}" has failed, which is a refusal: {why}`)
		verdict = false
	end
	local thread = task.spawn(xpcall, function()
		verdict = not not settings.queues[name].loadAccept()(describe(teams))
	end, refuse)
	if coroutine.status(thread) ~= "dead" then
		task.cancel(thread)
		refuse("it cannot wait")
	elseif verdict == nil then
		refuse("it ran out of time")
	end
	return verdict == true
end

local function propose(entries: { Entry }): { any }
	local named = {}
	for index, entry in entries do
		entry.rest, named[index] = game:now() + PROPOSAL_TIME, { id = entry.id, server = entry.server }
	end
	return named
end

local function runPass(name: string, state: State, caller: Caller, most: number, isJudged: boolean): { any }
	local began = os.clock()
	local lastBreath, hasOverrun = began, false
	sweep(state)
	local matches: { { { Entry } } }, replacements: { [Entry]: { Entry } } = search({
		rules = caller.rules,
		now = game:now(),
		most = most,
		accepts = function(teams: { { Entry } }): boolean
			if hasOverrun or not isJudged then
				return not hasOverrun
			end
			local asked = os.clock()
			local verdict = judge(name, teams)
			hasOverrun = not verdict and os.clock() > asked + settings.scriptTimeout / 2
			for _, team in if hasOverrun then teams else {} do
				for _, entry in team do
					entry.rest = game:now() + OVERRUN_REST
				end
			end
			return verdict
		end,
		breathe = function()
			if os.clock() > lastBreath + settings.scriptTimeout / 3 then
				task.wait()
				lastBreath = os.clock()
			end
		end,
	}, lineUp(state, caller))
	for vacancy, tickets in replacements do
		propose({ vacancy })
		table.insert(state.servers[vacancy.server].replacements, { vacancy = vacancy.id, tickets = propose(tickets) })
	end
	local proposals: { any } = {}
	for index, teams in matches do
		proposals[index] = {}
		for team, tickets in teams do
			proposals[index][team] = propose(tickets)
		end
	end
	-- A long pass leaves the node's other keys half its time. One that was cut short is taken up by the next server.
	state.nextPass[caller.version] = game:now()
		+ math.max(if #matches < most then PASS_INTERVAL else 0, if hasOverrun then 0 else 2 * (os.clock() - began))
	return proposals
end

-- `changes` has an entry, or how it has ended, by id. The serial 1 starts over. Gives the matches that the server
-- is to start, of which it can take `most`, and its vacancies' replacements. Gives nothing if it must start over.
local function sync(isJudged: boolean, self: Self, caller: Caller, serial: number, changes: { [string]: any }, most: number): ({ any }?, { any }?)
	local state, serverId = stateOf(self), caller.id
	if serial == 1 then
		if state.servers[serverId] then
			forget(state, serverId)
		end
		state.servers[serverId] = { serial = 0, heard = 0, version = "", entries = {}, replacements = {} }
	end
	local server = state.servers[serverId]
	if not server or server.serial ~= serial - 1 then
		return nil, nil
	end
	server.serial, server.heard, server.version = serial, game:now(), caller.version
	state.stayed[caller.version] = if caller.isDraining then state.stayed[caller.version] or 0 else game:now()
	for id, change in changes do
		local old = server.entries[id]
		if type(change) == "table" then
			local entry: Entry = change
			entry.id, entry.server, entry.rest = id, serverId, game:now() + entry.rest
			entry.party = `{entry.pool}\0{table.concat(entry.players, "\0")}`
			entry.since = if old then old.since else entry.since
			-- A vacancy's server may not yet have heard of the proposal for it.
			entry.rest = if #server.replacements > 0 and old then math.max(old.rest, entry.rest) else entry.rest
			server.entries[id] = entry
		elseif old then
			server.entries[id] = nil
			hearEnding(state, old, change)
		end
	end
	local isDue = most > 0 and game:now() >= (state.nextPass[caller.version] or 0)
	local matches = if isDue then runPass(self.key, state, caller, most, isJudged) else {}
	local replacements = server.replacements
	server.replacements = {}
	return matches, replacements
end

function queue.sync(...: any): ({ any }?, { any }?)
	return sync(false, ...)
end

-- Each queue with an accept function has a method of its own, so that it moves to a node that has the function.
for _, rules in settings.queues do
	if rules.loadAccept then
		queue[rules.method] = function(...: any): ({ any }?, { any }?)
			return sync(true, ...)
		end
	end
end

function queue.stats(self: Self): { [string]: number }
	local state = stateOf(self)
	sweep(state)
	local waits = table.clone(state.waits)
	table.sort(waits)
	local stats = { tickets = 0, players = 0, vacancies = 0, longestWait = 0, typicalWait = waits[#waits // 2 + 1] }
	for _, server in state.servers do
		for _, entry in server.entries do
			if entry.isVacancy then
				stats.vacancies += entry.size
			else
				stats.tickets += 1
				stats.players += entry.size
				stats.longestWait = math.max(stats.longestWait, game:now() - entry.since)
			end
		end
	end
	return stats
end

-- Every queue's name and stats, for the console.
function queue.all(self: Self): { any }
	local all: { any } = {}
	for name in settings.queues do
		table.insert(all, { name = name, stats = service(settings.service, name):stats() })
	end
	return all
end

return queue

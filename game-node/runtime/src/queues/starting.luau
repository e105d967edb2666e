--!strict
-- Sees a proposal through: claims its tickets, opens the server, and sends the players there.

local Peers = require("./peers")
local Tickets = require("./tickets")
local settings = require("./settings")

-- A ticket, by its id and its server's. `found` is what it said when it was claimed.
type Part = { id: string, server: string, team: number, found: any }

-- How long an answer is waited for.
local ASK_TIME, GO_TIME = 3, 30
local RENEWAL_INTERVAL = 2
-- How long a vacancy rests after a replacement has failed to get here, and how long one has to arrive.
local VACANCY_REST, ARRIVAL_TIME = 10, 30

local Starting = { count = 0 }

local lastMatch = 0

local function nameMatch(): string
	lastMatch += 1
	return `{game.serverId} {game:now()} {lastMatch}`
end

local function claim(match: string, parts: { Part }, isFinal: boolean): boolean
	local hasAll = true
	Peers.forEach(parts, function(part: Part)
		local found = Peers.ask({ serverId = part.server }, "claim", { ticket = part.id, match = match, isFinal = isFinal }, ASK_TIME)
		part.found, hasAll = found or part.found, hasAll and found ~= nil
	end)
	return hasAll
end

local function release(match: string, parts: { Part }, reason: string?)
	for _, part in parts do
		task.spawn(Peers.ask, { serverId = part.server }, "release", { ticket = part.id, match = match, reason = reason }, ASK_TIME)
	end
end

-- Gives how many players have gone, or may have.
local function send(match: string, parts: { Part }, server: string): number
	local gone = 0
	Peers.forEach(parts, function(part: Part)
		local order = { ticket = part.id, match = match, server = server, team = part.team }
		local began = game:now()
		local players = Peers.ask({ serverId = part.server }, "go", order, GO_TIME)
		gone += #(players or part.found.players)
		if players and #players > 0 then
			settings.native.noteMatched(players, server, part.found.since, began)
		end
	end)
	return gone
end

local function describe(queue: string, teamCount: number, parts: { Part }): { data: any, players: { string } }
	local teams: { { string } }, tickets: { any }, players: { string }, sum = {}, {}, {}, 0
	for team = 1, teamCount do
		teams[team] = {}
	end
	for index, part in parts do
		local found = part.found
		tickets[index] = { id = part.id, team = part.team, players = found.players, skill = found.skill, data = found.data }
		for _, id in found.players :: { string } do
			table.insert(teams[part.team], id)
			table.insert(players, id)
			sum += found.skill
		end
	end
	local data = { queue = queue, pool = parts[1].found.pool, skill = sum / #players, teams = teams, tickets = tickets }
	return { data = data, players = players }
end

-- Keeps the tickets claimed meanwhile. Gives the server's id, or else why it could not be opened.
local function openServer(queue: string, teamCount: number, match: string, parts: { Part }): (string?, string?)
	local options = describe(queue, teamCount, parts)
	local isOpening = true
	task.delay(RENEWAL_INTERVAL, function()
		while isOpening and claim(match, parts, false) do
			task.wait(RENEWAL_INTERVAL)
		end
	end)
	local hasOpened, result = pcall(function(): string
		return game.fleet:reserve(settings.queues[queue].place, { data = options.data, players = options.players })
	end)
	isOpening = false
	if hasOpened then
		return result, nil
	end
	return nil, Peers.reasonOf(result)
end

function Starting.start(queue: string, teams: { { Part } })
	local match, parts = nameMatch(), {} :: { Part }
	for team, members in teams do
		for _, part in members do
			table.insert(parts, { id = part.id, server = part.server, team = team, found = nil })
		end
	end
	Starting.count += 1
	local server: string?, problem: string? = nil, nil
	if claim(match, parts, false) then
		server, problem = openServer(queue, #teams, match, parts)
	end
	if not server or not claim(match, parts, true) or send(match, parts, server) == 0 then
		release(match, parts, problem)
		if server then
			Peers.ask({ serverId = server }, "abandon", nil, ASK_TIME)
		end
	end
	Starting.count -= 1
end

-- When each player was sent here who has yet to arrive.
local expected: { [string]: number } = {}

local function expect(players: { string })
	for _, id in players do
		expected[id] = game:now()
	end
end

-- How many more players this server has seats for.
function Starting.room(): number
	local room: number = settings.seats[game.place] - #game.players:list()
	for id, since in expected do
		if game:now() < since + ARRIVAL_TIME then
			room -= 1
		else
			expected[id] = nil
		end
	end
	return math.max(room, 0)
end

-- Fills this server's own vacancy, with each ticket that still fits.
function Starting.replace(vacancyId: string, parts: { Part })
	local vacancy = Tickets.live[vacancyId]
	if not vacancy or vacancy.isGoing then
		return
	end
	vacancy.isGoing, vacancy.isListed, vacancy.busyUntil = true, false, game:now() + GO_TIME
	local rest = 0
	for _, part in parts do
		local match = nameMatch()
		part.team = vacancy.team
		local size: number = if claim(match, { part }, true) then #part.found.players else math.huge
		if Tickets.live[vacancyId] and size <= math.min(vacancy.size, Starting.room()) then
			expect(part.found.players)
			local gone = send(match, { part }, game.serverId)
			vacancy.size -= gone
			rest = if gone == 0 then VACANCY_REST else rest
		else
			release(match, { part }, nil)
		end
	end
	vacancy.isGoing, vacancy.isListed, vacancy.busyUntil = false, false, game:now() + rest
	if vacancy.size == 0 then
		Tickets.finish(vacancy, "matched", "the seats have been filled")
	end
end

game.players.joined:connect(function(player: Player)
	expected[player.id] = nil
end)

function Peers.handlers.abandon()
	game:close()
end

game:bindToClose(function()
	while Starting.count > 0 do
		task.wait()
	end
end)

return Starting

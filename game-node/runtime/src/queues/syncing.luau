--!strict
-- Keeps each queue's service up to date with this server's tickets, and takes its proposals.

local Starting = require("./starting")
local Tickets = require("./tickets")
local settings = require("./settings")

type Link = { serial: number, isBusy: boolean, isIdle: boolean, due: number }

local INTERVAL = 0.4
-- A call has room for this many tickets, and a server starts this many matches at once.
local PAGE, MAX_STARTING = 100, 32
local PAGE_PLAYERS = 256

local Syncing = { isDraining = false }

local links: { [string]: Link } = {}

-- Ends the tickets that have waited too long, and gives the rest. It also notes their figures.
local function review(queue: string): { any }
	local waiting: { any }, now, limit = {}, game:now(), settings.queues[queue].maxWait
	local tickets, players, longest = 0, 0, 0
	for _, ticket in Tickets.live do
		local waited: number = now - ticket.since
		if ticket.queue ~= queue or not ticket.groups or not Tickets.checkOwner(ticket) then
			continue
		elseif waited > limit and not Tickets.isPromised(ticket) then
			Tickets.finish(ticket, "timeout", ticket.shown.reason or `no match was found in {limit} s`)
		else
			table.insert(waiting, ticket)
			if not ticket.team then
				tickets, players, longest = tickets + 1, players + ticket.size, math.max(longest, waited)
			end
		end
	end
	settings.native.noteWaiting(queue, tickets, players, longest)
	return waiting
end

-- Also gives whether there are more.
local function takeChanges(queue: string, waiting: { any }, startsOver: boolean): ({ [string]: any }, boolean)
	local changes: { [string]: any }, count, players, hasMore = {}, 0, 0, false
	for id, status in Tickets.endings[queue] or {} do
		if count < PAGE then
			changes[id], Tickets.endings[queue][id] = status, nil
		end
		count += 1
	end
	-- If they take several calls, the oldest still go first.
	table.sort(waiting, function(a: any, b: any): boolean
		return a.since < b.since
	end)
	for _, ticket in waiting do
		-- A vacancy is offered no more players than the server can seat, so it is listed anew each time.
		if startsOver or not ticket.isListed or ticket.team then
			ticket.isListed = count < PAGE and players < PAGE_PLAYERS
			hasMore = hasMore or not ticket.isListed
			count, players = count + 1, players + #ticket.players
			changes[ticket.id] = if ticket.isListed
				then {
					players = ticket.players,
					size = if ticket.team then math.min(ticket.size, Starting.room()) else ticket.size,
					pool = ticket.pool,
					skill = ticket.skill,
					data = ticket.data,
					since = ticket.since,
					isVacancy = ticket.team ~= nil,
					rest = ticket.busyUntil - game:now(),
				}
				else nil
		end
	end
	return changes, hasMore or count > PAGE
end

local function sync(queue: string, link: Link, waiting: { any })
	link.serial += 1
	local changes, hasMore = takeChanges(queue, waiting, link.serial == 1)
	link.isBusy = true
	local hasRun, matches: any, replacements: any = pcall(function(): (any, any)
		local most = MAX_STARTING - Starting.count
		local rules, matchmaker = table.clone(settings.queues[queue]), service(settings.service, queue, { saveFirst = false })
		rules.loadAccept = nil
		local caller = { id = game.serverId, version = game.version, isDraining = Syncing.isDraining, rules = rules }
		return matchmaker[rules.method](matchmaker, caller, link.serial, changes, most)
	end)
	link.isBusy = false
	if not hasRun or not matches then
		link.serial, link.due = 0, if hasRun and link.serial > 1 then 0 else link.due
		if not hasRun and string.find(matches, "failed: ") then
			settings.native.logError(`the queue "{queue}" cannot be searched: {matches}`)
		end
		return
	end
	link.due = if hasMore then 0 else link.due
	for _, teams in matches do
		task.spawn(Starting.start, queue, teams)
	end
	for _, found in replacements do
		task.spawn(Starting.replace, found.vacancy, found.tickets)
	end
end

-- Has a new ticket listed in the next tick.
function Syncing.hurry(queue: string)
	links[queue] = links[queue] or { serial = 0, isBusy = false, isIdle = false, due = 0 }
	links[queue].isIdle, links[queue].due = false, 0
end

game.stepped:connect(function()
	for queue, link in links do
		if not link.isIdle and game:now() >= link.due then
			link.due = game:now() + INTERVAL
			local waiting = review(queue)
			link.isIdle = next(Tickets.live) == nil and next(Tickets.endings[queue] or {}) == nil
			if not link.isBusy and (#waiting > 0 or next(Tickets.endings[queue] or {})) then
				task.spawn(sync, queue, link, waiting)
			end
		end
	end
end)

return Syncing

--!strict
-- The tickets that this server's scripts have made. Whatever races for one is settled here.
--
-- A server that is starting a match claims each of its tickets, and keeps doing so while the match's server
-- opens. A claim soon lapses, so a ticket outlives any starter. Only the last claim, which is final, keeps a
-- ticket from being cancelled.

local Peers = require("./peers")
local settings = require("./settings")

type Ticket = {
	id: string,
	queue: string,
	players: { string },
	-- For a vacancy, the seats that are still open.
	size: number,
	pool: string,
	skill: number,
	data: any,
	since: number,
	-- Only a vacancy has one.
	team: number?,
	-- Its players, by their servers, once all are held.
	groups: { [string]: { string } }?,
	claim: { match: string, isFinal: boolean }?,
	-- It is in no pass, and no other match can claim it, until then.
	busyUntil: number,
	-- How it would have ended, had its players not been on their way.
	departure: { status: string, reason: string }?,
	isGoing: boolean?,
	-- Whether the queue knows it as it now is.
	isListed: boolean?,
	-- Whether the last claim found a player gone, with no word yet of why.
	isMissing: boolean?,
	-- A thread of the script that made it, which dies if that is stopped.
	sentinel: thread,
	-- What its script sees.
	shown: { status: string, reason: string?, serverId: string? },
	waiters: { thread },
}
type Claim = { ticket: string, match: string, isFinal: boolean }

-- How long an answer is waited for.
local HOLD_TIME, CHECK_TIME, SEND_TIME = 10, 2, 10
-- How long, and how often, those who have missed their party's transfer are sent after it.
local CHASE_TIME, CHASE_INTERVAL = 15, 0.5
local CLAIM_TIME, FINAL_CLAIM_TIME = 6, 10
-- How long a ticket rests when its match could not be opened.
local REST_TIME = 2

local Tickets = {}

local live: { [string]: Ticket } = {}
Tickets.live = live
-- For each queue, how the tickets have ended that it has yet to hear of.
local endings: { [string]: { [string]: string } } = {}
Tickets.endings = endings

local function finish(ticket: Ticket, status: string, reason: string)
	if not live[ticket.id] then
		return
	end
	live[ticket.id], ticket.shown.status, ticket.shown.reason = nil, status, reason
	task.cancel(ticket.sentinel)
	if ticket.groups then
		endings[ticket.queue] = endings[ticket.queue] or {}
		endings[ticket.queue][ticket.id] = status
	end
	if ticket.groups and not ticket.team then
		settings.native.noteEnding(ticket.queue, status, game:now() - ticket.since)
	end
	for _, waiter in ticket.waiters do
		if coroutine.status(waiter) == "suspended" then
			task.defer(waiter)
		end
	end
end
Tickets.finish = finish

-- Whether it can no longer be taken back.
function Tickets.isPromised(ticket: Ticket): boolean
	return ticket.isGoing or (ticket.claim ~= nil and ticket.claim.isFinal and game:now() < ticket.busyUntil)
end

-- Gives whether it is still waiting.
function Tickets.checkOwner(ticket: Ticket): boolean
	if coroutine.status(ticket.sentinel) == "dead" and not Tickets.isPromised(ticket) then
		finish(ticket, "cancelled", "its script has been stopped")
	end
	return live[ticket.id] ~= nil
end

-- Gives the first refusal, if a player cannot be held.
function Tickets.add(ticket: Ticket): string?
	local groups: { [string]: { string } }, refusal = {}, nil :: string?
	live[ticket.id] = ticket
	Peers.forEach(ticket.players, function(id: string)
		local answer, problem = Peers.ask({ playerId = id }, "hold", { player = id, ticket = ticket.id, origin = game.serverId }, HOLD_TIME)
		local server: string? = if answer then answer.server else nil
		if server then
			groups[server] = groups[server] or {}
			table.insert(groups[server], id)
		end
		refusal = refusal or problem or answer.refusal
	end)
	if refusal then
		finish(ticket, "cancelled", refusal)
	end
	ticket.groups = groups
	return refusal
end

local function setBusy(ticket: Ticket, claim: { match: string, isFinal: boolean }?, seconds: number)
	ticket.claim, ticket.busyUntil, ticket.isListed = claim, game:now() + seconds, false
end

local function claimedBy(id: string, match: string): Ticket?
	local ticket = live[id]
	return if ticket and ticket.claim and ticket.claim.match == match and not ticket.isGoing then ticket else nil
end

function Peers.handlers.isLive(id: string): boolean
	return live[id] ~= nil and Tickets.checkOwner(live[id])
end

function Peers.handlers.depart(news: { ticket: string, player: string, status: string })
	local ticket = live[news.ticket]
	local reason = `"{news.player}" has {if news.status == "moved" then "moved to another server" else "left"}`
	if ticket and ticket.isGoing then
		ticket.departure = { status = news.status, reason = reason }
	elseif ticket then
		finish(ticket, news.status, reason)
	end
end

-- Gives what the match is to know of the ticket, if it is now that match's and all its players are there.
function Peers.handlers.claim(claim: Claim): any
	local ticket = live[claim.ticket]
	local isFree = ticket and not ticket.isGoing and game:now() >= ticket.busyUntil
	if not ticket or not (isFree or claimedBy(claim.ticket, claim.match)) or not Tickets.checkOwner(ticket) then
		return nil
	end
	-- A renewal may come after the final claim.
	local isFinal = claim.isFinal or Tickets.isPromised(ticket)
	setBusy(ticket, { match = claim.match, isFinal = isFinal }, if isFinal then FINAL_CLAIM_TIME else CLAIM_TIME)
	Peers.forEach(ticket.groups, function(players: { string }, server: string)
		local state, problem = Peers.ask({ serverId = server }, "check", { ticket = ticket.id, players = players }, CHECK_TIME)
		if (state == "missing" and ticket.isMissing) or string.find(problem or "", "^unknown:") then
			Peers.handlers.depart({ ticket = ticket.id, player = players[1], status = "left" })
		elseif state ~= "ready" and claimedBy(ticket.id, claim.match) then
			ticket.isMissing, ticket.shown.reason = state == "missing", "unreachable: a player does not answer"
			setBusy(ticket, nil, if problem then CLAIM_TIME else REST_TIME)
		end
	end)
	if not claimedBy(ticket.id, claim.match) then
		return nil
	end
	return { id = ticket.id, players = ticket.players, pool = ticket.pool, skill = ticket.skill, data = ticket.data, since = ticket.since }
end

-- With a reason, the fault was no other ticket's, so trying again at once would not help.
function Peers.handlers.release(news: { ticket: string, match: string, reason: string? })
	local ticket = claimedBy(news.ticket, news.match)
	if ticket then
		ticket.shown.reason = news.reason or ticket.shown.reason
		setBusy(ticket, nil, if news.reason then REST_TIME else 0)
	end
end

-- Sends one player to the match from wherever they now are. Gives whether they have gone.
local function chase(ticket: Ticket, id: string, match: string, data: any): boolean
	local deadline = game:now() + CHASE_TIME
	while task.wait(CHASE_INTERVAL) and game:now() < deadline do
		local found, problem = Peers.ask({ playerId = id }, "hold", { player = id, ticket = ticket.id, origin = game.serverId }, CHECK_TIME)
		if found and found.server == match then
			return true
		elseif found and not found.refusal then
			local order = { ticket = ticket.id, players = { id }, server = match, data = data }
			if Peers.ask({ serverId = found.server }, "send", order, CHECK_TIME) == true then
				return true
			end
		elseif string.find(problem or "", "^unknown:") then
			break
		end
	end
	return false
end

-- Gives those of its players who have gone. If none has, the ticket keeps its place.
function Peers.handlers.go(order: { ticket: string, match: string, server: string, team: number }): { string }
	local ticket = claimedBy(order.ticket, order.match)
	if not ticket then
		return {}
	end
	setBusy(ticket, nil, SEND_TIME + CHASE_TIME)
	ticket.isGoing = true
	local data = { team = order.team, ticket = ticket.id, data = ticket.data }
	local gone: { string }, behind: { string }, isInDoubt = {}, {}, false
	Peers.forEach(ticket.groups, function(players: { string }, server: string)
		local send = { ticket = ticket.id, players = players, server = order.server, data = data }
		local answer, problem = Peers.ask({ serverId = server }, "send", send, SEND_TIME)
		local list = if answer == true then gone else behind
		table.move(players, 1, #players, #list + 1, list)
		isInDoubt = isInDoubt or problem ~= nil
		ticket.shown.reason = if answer == true then ticket.shown.reason else answer or problem
	end)
	local reason = "a match has been found"
	Peers.forEach(if #gone > 0 or isInDoubt then behind else {}, function(id: string)
		if chase(ticket, id, order.server, data) then
			table.insert(gone, id)
		else
			reason ..= `, and "{id}" could not be sent to it`
		end
	end)
	ticket.isGoing = false
	if #gone > 0 then
		ticket.shown.serverId = order.server
		finish(ticket, "matched", reason)
	elseif ticket.departure then
		finish(ticket, ticket.departure.status, ticket.departure.reason)
	else
		setBusy(ticket, nil, REST_TIME)
	end
	return gone
end

return Tickets

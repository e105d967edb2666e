--!strict
-- Which ticket each of this server's players is in.
--
-- Only a player's own server sends them to a match, and only for the ticket that it has here. A hold ends with
-- the visit, so nothing that happens elsewhere can put a player in two matches.

local Peers = require("./peers")
local settings = require("./settings")

type Hold = { ticket: string, origin: string, isGoing: boolean? }

local ASK_TIME = 5

local holds: { [string]: Hold } = {}

local function isMatch(): boolean
	local data = game.reservedData
	return type(data) == "table" and data.queue ~= nil and data.teams ~= nil
end

-- A hold is not told that its ticket has ended, so the next ticket to want the player asks.
function Peers.handlers.hold(wish: { player: string, ticket: string, origin: string }): { server: string?, refusal: string? }
	local id, old = wish.player, holds[wish.player]
	if wish.origin ~= game.serverId and isMatch() then
		return { server = game.serverId, refusal = `refused: "{id}" is in a match` }
	elseif old and old.ticket == wish.ticket then
		return { server = game.serverId }
	elseif old then
		local isLive, problem = Peers.ask({ serverId = old.origin }, "isLive", old.ticket, ASK_TIME)
		if problem and not string.find(problem, "^unknown:") then
			return { refusal = `unreachable: the server that last queued "{id}" does not answer` }
		elseif isLive or old.isGoing or (holds[id] and holds[id] ~= old) then
			return { refusal = `refused: "{id}" is in a queue already` }
		end
	end
	if not game.players:byId(id) then
		return { refusal = `unknown: "{id}" has left` }
	end
	holds[id] = { ticket = wish.ticket, origin = wish.origin }
	return { server = game.serverId }
end

local function holdsAll(group: { ticket: string, players: { string } }): boolean
	for _, id in group.players do
		if not holds[id] or holds[id].ticket ~= group.ticket then
			return false
		end
	end
	return true
end

function Peers.handlers.check(group: { ticket: string, players: { string } }): "ready" | "silent" | "missing"
	for _, id in group.players do
		if settings.native.isSilent(id) then
			return "silent"
		end
	end
	return if holdsAll(group) then "ready" else "missing"
end

-- Gives true if the players are on their way, and otherwise why not.
function Peers.handlers.send(order: { ticket: string, players: { string }, server: string, data: any }): boolean | string
	if not holdsAll({ ticket = order.ticket, players = order.players }) then
		return "a player has left"
	end
	local players: { Player }, theirs: { [string]: Hold } = {}, {}
	for index, id in order.players do
		players[index], theirs[id] = assert(game.players:byId(id)), holds[id]
		theirs[id].isGoing = true
	end
	local hasMoved, problem = pcall(function(): any
		return game.fleet:transfer(players, { serverId = order.server, data = order.data })
	end)
	for _, hold in theirs do
		hold.isGoing = hasMoved
	end
	return hasMoved or Peers.reasonOf(problem)
end

game.players.leaving:connect(function(player: Player, reason: LeavingReason?)
	local hold = holds[player.id]
	holds[player.id] = nil
	if hold then
		local status = if reason == "transferred" or reason == "closed" then "moved" else "left"
		Peers.ask({ serverId = hold.origin }, "depart", { ticket = hold.ticket, player = player.id, status = status }, ASK_TIME)
	end
end)

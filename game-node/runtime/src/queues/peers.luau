--!strict
-- How the matchmaker's parts on different servers ask each other.

local REQUEST = "outrigger queues"

local Peers = {}

-- What this server can be asked, by name.
local handlers: { [string]: any } = {}
Peers.handlers = handlers

messaging:handle(REQUEST, function(message: { name: string, body: any }): ...any
	return handlers[message.name](message.body)
end)

-- An error of the engine's, without the line that met it.
function Peers.reasonOf(problem: string): string
	return string.match(problem, "%l+: .*") or problem
end

-- Gives the answer, or nothing and the error. It waits only if `to` is another server's.
function Peers.ask(to: { serverId: string?, playerId: string? }, name: string, body: any, seconds: number): (any, string?)
	if to.serverId == game.serverId or (to.playerId and game.players:byId(to.playerId)) then
		return handlers[name](body), nil
	end
	local hasAnswered, answer = pcall(function(): any
		return messaging:request(to, REQUEST, { name = name, body = body }, seconds)
	end)
	if hasAnswered then
		return answer, nil
	end
	return nil, Peers.reasonOf(answer)
end

-- Runs `action` on every item at once, and waits for them all.
function Peers.forEach(items: { [any]: any }, action: any)
	local running, waiter = 1, nil :: thread?
	for key, item in items do
		running += 1
		task.spawn(function()
			local hasRun, problem = pcall(function(): nil
				return action(item, key)
			end)
			running -= 1
			if running == 0 and waiter then
				task.spawn(waiter)
			end
			if not hasRun then
				error(problem, 0)
			end
		end)
	end
	running -= 1
	if running > 0 then
		waiter = coroutine.running()
		coroutine.yield()
	end
end

return Peers

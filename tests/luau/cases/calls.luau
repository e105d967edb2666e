--- the handler gets the player and the arguments, may wait, and returns several values
--: server
local ask = world:add("RemoteFunction", { name = "ask", accepts = "number" })
ask.onServerInvoke = function(who, seconds)
	task.wait(seconds)
	return who, nil, { waited = seconds }
end
--: client
local order = {}
for _, seconds in { 1, 0.5 } do
	task.spawn(function()
		same({ world.ask:invokeServer(seconds) }, { game.players.localPlayer, nil, { waited = seconds } })
		table.insert(order, seconds)
	end)
end
task.wait(2)
same(order, { 0.5, 1 })

--- invokeClient takes a player or a body, and a client may answer ten in a tick
--@ players ann bob
--: server
local ask = world:add("RemoteFunction", { name = "ask", accepts = "number" })
local ann, bob, answers = player("ann"), player("bob"), {}
same(ask:invokeClient(bob.character, 0), "bob 0")
for number = 1, 10 do
	task.spawn(function()
		answers[number] = ask:invokeClient(ann, number)
	end)
end
task.wait()
same({ #answers, answers[10], ask.dropped }, { 10, "ann 10", 0 })
--: client
world.ask.onClientInvoke = function(number)
	return `{game.players.localPlayer.name} {number}`
end

--- assigning a handler replaces it, and nil removes it
--: server
local ask = world:add("RemoteFunction", { name = "ask" })
local function second()
	ask.onServerInvoke = nil
	return 2
end
ask.onServerInvoke = function()
	ask.onServerInvoke = second
	same(ask.onServerInvoke, second)
	return 1
end
fails("must be a function or nil", function()
	ask.onServerInvoke = 5
end)
fails("nothing is assigned to onClientInvoke", ask.invokeClient, ask, player("ann"))
--: client
same({ world.ask:invokeServer(), (world.ask:invokeServer()) }, { 1, 2 })
fails("nothing is assigned to onServerInvoke", world.ask.invokeServer, world.ask)

--- a handler's error reaches the caller, with no file or line, and the log keeps them
--@ error server/my shop.luau:2: sold out
--@ error outer
--@ error no class
--@ error traced
--@ error inline
--@ error require cycle
--@ error client/main.luau:2: not me
--@ secret ann server/
--@ secret ann .code
--: server/my shop.luau
return function()
	error("sold out at 12:30")
end
--: server/loop.luau
require("./loop")
--: server
local sell = require("./my shop")
local faults = {
	plain = sell,
	nested = function()
		error(`outer: {select(2, pcall(sell))}`)
	end,
	engine = function()
		world:add("Nope")
	end,
	traced = function()
		error(debug.traceback("traced"))
	end,
	cycle = function()
		require("./loop")
	end,
}
local ask = world:add("RemoteFunction", { name = "ask", accepts = "string" })
ask.onServerInvoke = function(_, name)
	faults[name]()
end
world:add("RemoteFunction", { name = "inline" })
world:add("Script", { code = "world.inline.onServerInvoke = function() error('inline') end" })
same(fails("not me", ask.invokeClient, ask, player("ann"), ""), "not me")
--: client
world.ask.onClientInvoke = function()
	error("not me")
end
for name, expected in
	{
		plain = "sold out at 12:30",
		nested = "outer: sold out at 12:30",
		engine = "failed",
		traced = "traced",
		cycle = "failed",
	}
do
	same({ pcall(world.ask.invokeServer, world.ask, name) }, { false, expected })
end
same({ pcall(world.inline.invokeServer, world.inline) }, { false, "inline" })

--- arguments that do not match, and answers that cannot cross, are errors in the caller
--: server
local ask = world:add("RemoteFunction", { name = "ask", accepts = "string" })
ask.onServerInvoke = function(_, which)
	return if which == "function" then print else table.create(256, 1)
end
local ann = player("ann")
fails("argument 1 must be string, got number", ask.invokeClient, ask, ann, 5)
fails("the answer cannot cross: argument 1: NaN", ask.invokeClient, ask, ann, "nan")
fails("32 KB", ask.invokeClient, ask, ann, "big")
--: client
local ask = world.ask
ask.onClientInvoke = function(which)
	return if which == "nan" then 0 / 0 else string.rep("x", 40_000)
end
fails("argument 1 must be string, got nil", ask.invokeServer, ask)
fails("the answer cannot cross: argument 1: a function", ask.invokeServer, ask, "function")
fails("the limit is 256", ask.invokeServer, ask, "many")
ask.accepts = "number"
fails("argument 1 must be string, got number", ask.invokeServer, ask, 5)

--- a call times out after 30 seconds by default, and never with 0
--: shared/slow.luau
return function(name, verb, ...)
	for remote, ticks in { [world.default] = 600, [world.quick] = 20 } do
		remote[name] = function()
			task.wait(31)
		end
		task.spawn(function(...)
			local start = game.tick
			fails("timed out", remote[verb], remote, ...)
			same(game.tick - start, ticks)
		end, ...)
	end
	world.patient[name] = function()
		return task.wait(35)
	end
	same(world.patient[verb](world.patient, ...), 35)
end
--: server
world:add("RemoteFunction", { name = "default" })
world:add("RemoteFunction", { name = "quick", timeout = 1 })
world:add("RemoteFunction", { name = "patient", timeout = 0 })
require("@shared/slow")("onServerInvoke", "invokeClient", player("ann"))
--: client
require("@shared/slow")("onClientInvoke", "invokeServer")

--- destroying the remote function fails those who wait on it
--: server
local ask = world:add("RemoteFunction", { name = "ask", timeout = 0 })
ask.onServerInvoke = function()
	task.wait(math.huge)
end
task.delay(1, ask.destroy, ask)
fails("destroyed", ask.invokeClient, ask, player("ann"))
--: client
world.ask.onClientInvoke = function()
	task.wait(math.huge)
end
fails("destroyed", world.ask.invokeServer, world.ask)

--- a call fails if the script that was answering stops, or its thread is cancelled
--: server
local ask = world:add("RemoteFunction", { name = "ask", timeout = 0 })
local answer = "task.delay(0.2, script.destroy, script); task.wait(5)"
world:add("Script", { code = `world.ask.onServerInvoke = function() {answer} end` })
world:add("LocalScript", { code = `world.ask.onClientInvoke = function() {answer} end` })
world:add("RemoteFunction", { name = "cancelled", timeout = 0 }).onServerInvoke = function()
	task.delay(0.1, task.cancel, coroutine.running())
	task.wait(5)
end
fails("the script that was answering stopped", ask.invokeClient, ask, player("ann"))
--: client
fails("the script that was answering stopped", world.ask.invokeServer, world.ask)
fails("nothing is assigned", world.ask.invokeServer, world.ask)
fails("stopped", world.cancelled.invokeServer, world.cancelled)

--- a handler that a script resumes by itself still answers
--: server
world:add("RemoteFunction", { name = "ask" }).onServerInvoke = function()
	task.delay(0.1, coroutine.resume, coroutine.running(), "resumed")
	return coroutine.yield()
end
--: client
same(world.ask:invokeServer(), "resumed")

--- a call to a player who leaves, or has left, fails even with no timeout
--@ leave 10 ann
--: server
local ask, ann = world:add("RemoteFunction", { name = "ask", timeout = 0 }), player("ann")
fails("the player has left", ask.invokeClient, ask, ann)
fails("the player has left", ask.invokeClient, ask, ann)
--: client
world.ask.onClientInvoke = function()
	task.wait(math.huge)
end

--- the seventh call in a tick fails at once
--: server
world:add("RemoteFunction", { name = "ask" }).onServerInvoke = function()
	return task.wait(1)
end
--: client
local results = {}
for number = 1, 8 do
	task.spawn(function()
		results[number] = select(2, pcall(world.ask.invokeServer, world.ask))
	end)
end
task.wait()
same(results, { [7] = "too many calls", [8] = "too many calls" })
task.wait(1.5)
same({ results[1], results[6] }, { 1, 1 })

--- an answer that was given arrives, even if its remote function is destroyed in that tick
--: server
local chest = world:add("RemoteFunction", { name = "chest" })
chest.onServerInvoke = function()
	task.defer(chest.destroy, chest)
	return "gold"
end
--: client
same(world.chest:invokeServer(), "gold")

--- a caller learns no address or module path, and a call with no handler is counted
--@ error server/main.luau:4: {}
--@ error cannot require
--: server
local ask = world:add("RemoteFunction", { name = "ask", accepts = "bool" })
ask.onServerInvoke = function(_, withTable)
	if withTable then
		error({})
	end
	ask.onServerInvoke = nil
	require("@server/anticheat")
end
task.wait(1)
same(ask.dropped, 1)
--: client
local ask = world.ask
same({ pcall(ask.invokeServer, ask, true) }, { false, "an error that is a table" })
same({ pcall(ask.invokeServer, ask, false) }, { false, "failed" })
fails("no handler", ask.invokeServer, ask, true)

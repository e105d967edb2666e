--- a file has one handler for each event, with exact results
--: shared/registry.luau
local heard = {}
local function handler(word)
	table.insert(heard, word)
end
same(table.pack(Event.Add("x", handler)), { true, n = 2 })
same({ Event.Add("x", handler) }, { false, "Event already registered in this script" })
same({ Net.AddEvent("x", handler) }, { false, "Event already registered in this script" })
same({ Event.Add("X", error) }, { true })
require("./other")(heard)
same({ Event.Fire("x", "one"), Event.Fire("nobody listens") }, { true, true })
same(table.pack(Event.Remove("x")), { true, n = 2 })
same({ Event.Remove("x") }, { false, "Event 'x' does not exist" })
Event.Fire("x", "two")
same(heard, { "one", "other one", "other two" })
--: shared/other.luau
return function(heard)
	assert(Event.Add("x", function(word)
		table.insert(heard, `other {word}`)
	end))
end
--: server
require("@shared/registry")
--: client
require("@shared/registry")

--- handlers run in order in every resource, and neither errors nor results stop a dispatch
--@ error resources/r/server/b.luau:3: boom
--: resources/r/server/a.luau
Event.Add("x", function()
	messaging:publish("log", "a")
	return false
end)
--: resources/r/server/b.luau
Event.Add("x", function()
	messaging:publish("log", "b")
	error("boom")
end)
--: resources/r/shared/c.luau
Event.Add("x", function()
	messaging:publish("log", "c")
end)
--: server
local log = {}
messaging:subscribe("log", function(word)
	table.insert(log, word)
end)
task.wait()
same({ Event.Fire("x"), log }, { true, { "a", "b", "c" } })

--- each handler gets its own deep copy, without metatables or functions
--: server/first.luau
Event.Add("x", function(data)
	data.list[1] = "changed"
end)
--: server
require("./first")
local heard
Event.Add("x", function(...)
	heard = table.pack(...)
end)
local maths = { vec2(1, 2), vec3(1, 2, 3), vec4(1, 2, 3, 4), quat.identity(), cframe(1, 2, 3), color(1, 0, 0) }
local data = setmetatable({ list = { 1, 2 }, [1.5] = "\255", skipped = print, world = world }, { __index = error })
Event.Fire("x", data, print, coroutine.running(), game.stepped, maths, udim2(1, 2, 3, 4), player("ann"), nil)
same(getmetatable(heard[1]), nil)
same(heard, {
	{ list = { 1, 2 }, [1.5] = "\255", world = world },
	[5] = maths,
	[6] = udim2(1, 2, 3, 4),
	[7] = player("ann"),
	n = 8,
})
same(data.list, { 1, 2 })

--- a table that cannot be copied is an error, and no handler runs
--: server
local function nested(levels)
	return if levels == 0 then true else { nested(levels - 1) }
end
local cyclic, heard = {}, 0
cyclic[1] = { cyclic }
Event.Add("x", function()
	heard += 1
end)
fails("contains itself", Event.Fire, "x", cyclic)
fails("keys must be strings or numbers, got a boolean", Event.Fire, "x", { [true] = 1 })
fails("the limit is 64 levels", Event.Fire, "x", nested(65))
fails("the limit is 1,000,000", Event.Fire, "x", table.create(1_000_000, 1))
same(heard, 0)
Event.Fire("x", nested(64))
Event.Fire("unheard", table.create(999_999, 1))
same(heard, 1)

--- Cancel makes Fire return false, and the remaining handlers still run
--: server/first.luau
Event.Add("x", function(cancel)
	if cancel then
		same(table.pack(Event.Cancel()), { n = 0 })
		Event.Cancel()
	end
end)
--: server
require("./first")
local heard = 0
Event.Add("x", function()
	heard += 1
end)
same({ Event.Fire("x", true), Event.Fire("x", false), heard }, { false, true, 2 })

--- Cancel reaches only the innermost dispatch
--: client
local inner
Event.Add("inner", function(cancel)
	if cancel then
		Event.Cancel()
	end
end)
Event.Add("outer", function(cancelInner, cancelOuter)
	inner = Event.Fire("inner", cancelInner)
	if cancelOuter then
		Event.Cancel()
	end
end)
same({ Event.Fire("outer", true, false), inner }, { true, false })
same({ Event.Fire("outer", false, true), inner }, { false, true })

--- Cancel does nothing from the top level, a timer, or a handler that has waited
--: server/late.luau
Event.Cancel()
--: server
local value = world:add("NumberValue")
Event.Cancel()
Timer.Set(Event.Cancel, 0, 1)
Event.Add("waits", function()
	value.changed:wait()
	Event.Cancel()
end)
Event.Add("wakes", function()
	value.value += 1
	require("./late")
end)
same({ Event.Fire("waits"), Event.Fire("wakes") }, { true, true })
task.wait(0.2)
same(Event.Fire("wakes"), true)

--- a handler of an event that is being dispatched cannot be added or removed
--: server
local checked = false
Event.Add("inner", function()
	for _, name in { "inner", "outer" } do
		fails(`cannot add a handler of the event '{name}' while it is being dispatched`, Event.Add, name, print)
		fails("being dispatched", Net.AddEvent, name, print)
		fails("cannot remove", Event.Remove, name)
		fails("being dispatched", Net.RemoveEvent, name)
	end
	checked = Event.Add("other", print) and Event.Remove("other")
	Timer.Set(Event.Remove, 0, 1, "inner")
end)
Event.Add("outer", function()
	Event.Fire("inner")
end)
Event.Fire("outer")
assert(checked)
task.wait(0.2)
same({ Event.Remove("outer"), (Event.Remove("inner")) }, { true, false })

--- events nest 64 deep, even through pcall
--: server
local deepest, problem = 0, nil
Event.Add("x", function(depth)
	deepest = depth
	local ok, why = pcall(Event.Fire, "x", depth + 1)
	problem = problem or (not ok and why)
end)
Event.Fire("x", 1)
same({ deepest, problem }, { 64, "server/main.luau:4: dispatches are nested too deep: the limit is 64 levels" })

--- firing a built-in event runs its handlers, and nothing happens in the game
--@ players
--: server
local heard
Event.Add("OnPlayerJoin", function(who)
	heard = who
end)
Event.Fire("OnPlayerJoin", "nobody")
same({ heard, World.GetPlayers() }, { "nobody", {} })

--- both sides hear players join and quit, and cancelling changes nothing
--@ join 10 bob
--@ leave 20 bob
--: shared/watch.luau
local log = {}
for _, name in { "OnPlayerJoin", "OnPlayerQuit" } do
	Event.Add(name, function(who)
		Event.Cancel()
		if who:GetName() == "bob" then
			table.insert(log, name)
		end
	end)
end
task.wait(1.5)
same({ log, #World.GetPlayers() }, { { "OnPlayerJoin", "OnPlayerQuit" }, 1 })
--: server
require("@shared/watch")
--: client
require("@shared/watch")

--- OnClientJoin fires once, after every script has started, and ticks are bracketed
--: resources/r/client/main.luau
world:setAttribute("resource", true)
--: server
world:add("LocalScript", { code = "world:setAttribute('script', true)" })
--: client
local log = {}
Event.Add("OnClientJoin", function()
	table.insert(log, world:getAttributes())
end)
for _, name in { "OnPreTick", "OnPostTick" } do
	Event.Add(name, function()
		table.insert(log, name)
	end)
end
task.wait()
same(log, { { resource = true, script = true }, "OnPostTick", "OnPreTick" })

--- chat reaches everyone unless the server cancels it
--@ players ann bob
--: server
Event.Add("OnChat", function(who, text)
	if who:GetName() == "bob" and text == "spam" then
		Event.Cancel()
	end
end)
task.wait(0.5)
Chat.Broadcast("from the server")
fails("Chat.Send can only be used on a client", Chat.Send, "x")
--: client
local heard, long = {}, string.rep("é", 1024)
Event.Add("OnChat", function(who, text)
	Event.Cancel()
	table.insert(heard, { who, text })
end)
if game.players.localPlayer.name == "bob" then
	Chat.Send("spam")
	Chat.Send(long)
end
fails("the limit is 1024 characters", Chat.Send, `{long}!`)
fails("Chat.Broadcast can only be used on the server", Chat.Broadcast, "x")
task.wait(1)
same(heard, { { player("bob"), long }, { nil, "from the server" } })

--- chat is limited in rate, and the speaker is told
--: client
local heard = {}
Event.Add("OnChat", function(_, text)
	table.insert(heard, text)
end)
for number = 1, 30 do
	Chat.Send(tostring(number))
end
task.wait(0.5)
Chat.Send("later")
task.wait(0.2)
same({ #heard, heard[10], heard[12] }, { 12, "10", "later" })
assert(heard[11]:find("too fast"))

--- damage can be cancelled, and the event around it is its own
--: server
local ann, log = player("ann"), {}
local humanoid = ann.character.humanoid
Event.Add("OnPlayerDamage", function(who, amount)
	table.insert(log, { who, amount, humanoid.health })
	if amount > 50 then
		Event.Cancel()
	end
end)
Event.Add("hit", function(amount)
	humanoid.health -= amount
end)
same({ Event.Fire("hit", 30), Event.Fire("hit", 500), humanoid.health }, { true, true, 70 })
humanoid.health = 80
world:add("Character"):add("Humanoid").health = 1
same(log, { { ann, 30, 100 }, { ann, 70, 70 } })

--- damage that a handler does adds to the damage that it is handling
--: server
local humanoid = player("ann").character.humanoid
Event.Add("OnPlayerDamage", function(_, amount)
	if amount == 10 then
		humanoid.health -= 50
	end
end)
humanoid.health -= 10
same(humanoid.health, 40)

--- under dev, players hear of the server's errors
--@ dev
--@ error boom
--: server
player("ann")
task.spawn(function()
	error("boom")
end)
--: client
local heard
Event.Add("OnScriptError", function(message)
	heard = message
end)
task.wait(0.2)
assert(heard:find("server/main.luau:3: boom", 1, true))

--- elsewhere they do not
--@ error boom
--@ secret ann boom
--: server
player("ann")
task.spawn(error, "boom")

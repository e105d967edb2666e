--- Net reaches one player, some or all, and Sender is the player inside a handler
--@ players ann bob cat
--: server
local senders = {}
Event.Add("inner", function()
	same(Net.Sender(), nil)
end)
Net.AddEvent("hello", function(name)
	Event.Fire("inner")
	Timer.Set(function()
		same(Net.Sender(), nil)
	end, 0, 1)
	task.wait()
	senders[name] = Net.Sender()
end)
local ann, bob, cat = player("ann"), player("bob"), player("cat")
Net.SendToPlayer(ann, "word", "one")
Net.SendToPlayers({ bob, ann, bob }, "word", "some")
Net.Broadcast("word", "all")
task.wait(0.5)
same({ senders, Net.Sender() }, { { ann = ann, bob = bob, cat = cat } })
fails("Net.Send can only be used on a client", Net.Send, "x")
--: client
local name, heard = game.players.localPlayer.name, {}
Net.AddEvent("word", function(word)
	same(Net.Sender(), nil)
	table.insert(heard, word)
end)
Net.Send("hello", name)
task.wait(0.5)
same(heard, ({ ann = { "one", "some", "all" }, bob = { "some", "all" }, cat = { "all" } })[name])
for _, verb in { "SendToPlayer", "SendToPlayers", "Broadcast" } do
	fails(`Net.{verb} can only be used on the server`, Net[verb], "x", "x")
end

--- Net shares the registry, yet the other side reaches only Net handlers
--: shared/private.luau
Event.Add("x", function(word)
	messaging:publish("log", `private {word}`)
end)
--: shared/both.luau
require("./private")
local log = {}
messaging:subscribe("log", function(line)
	table.insert(log, line)
end)
Net.AddEvent("x", function(word)
	table.insert(log, `net {word}`)
end)
same({ Event.Add("x", print) }, { false, "Event already registered in this script" })
player("ann")
local send = if game.isServer then Net.Broadcast else Net.Send
send("x", "remote")
fails("'OnChat' is a built-in event", send, "OnChat")
task.wait(0.5)
Event.Fire("x", "local")
same(log, { "net remote", "private local", "net local" })
same({ Event.Remove("x") }, { true })
same({ Net.RemoveEvent("x") }, { false, "Event 'x' does not exist" })
--: server
require("@shared/both")
--: client
require("@shared/both")

--- each Net handler gets its own copy
--: server/first.luau
Net.AddEvent("x", table.clear)
--: server
require("./first")
local heard
Net.AddEvent("x", function(list)
	heard = list
end)
task.wait(0.5)
same(heard, { 1, 2 })
--: client
Net.Send("x", { 1, 2 })

--- past a tick's budget Net messages wait, and none is dropped
--: server
local count, ticks = 0, {}
Net.AddEvent("x", function(number)
	count += 1
	same(number, count)
	ticks[game.tick] = (ticks[game.tick] or 0) + 1
end)
task.wait(1)
same({ count, ticks[3] }, { 3000, 256 })
--: client
for number = 1, 3000 do
	Net.Send("x", number)
end

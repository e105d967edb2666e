--- resources start in order of name, and their files in order of path, after the game's scripts
--: shared/log.luau
return function(resource, file)
	messaging:publish("log", `{resource.Name} {file}`)
end
--: resources/b/server/main.luau
require("@shared/log")(Resource, "server")
--: resources/a/shared/one.luau
require("@shared/log")(Resource, "shared")
--: resources/a/server/sub/two.lua
require("@shared/log")(Resource, "sub")
require("../modules/used")
require("@shared/one")
--: resources/a/server/modules/used.luau
require("@shared/log")(Resource, "module")
--: resources/a/server/modules/unused.luau
error("it was not required")
--: resources/a/client/main.luau
require("@shared/log")(Resource, "client")
--: shared/listen.luau
local log = {}
messaging:subscribe("log", function(line)
	table.insert(log, line)
end)
Event.Add("OnResourceStart", function(name)
	table.insert(log, `started {name}`)
end)
task.wait()
return log
--: server
same(Resource.Name, "main")
same(require("@shared/listen"), { "a sub", "a module", "a shared", "started a", "b server", "started b" })
--: client
same(require("@shared/listen"), { "a client", "a shared", "started a", "started b" })
fails("Resources.Start can only be used on the server", Resources.Start, "a")

--- a module runs once for each resource
--: shared/state.luau
world:setAttribute(Resource.Name, true)
--: resources/a/server/main.luau
require("@shared/state")
--: server
require("@shared/state")
task.wait()
same(world:getAttributes(), { main = true, a = true })

--- Start, Stop and Restart say what they did, and clients follow
--: resources/r/shared/main.luau
messaging:publish("log", "run")
Event.Add("OnResourceStop", function(name)
	messaging:publish("log", `{name} stops`)
end)
--: shared/listen.luau
local log = {}
messaging:subscribe("log", function(line)
	table.insert(log, line)
end)
return log
--: server
local log = require("@shared/listen")
task.wait(0.2)
local resource = Resources.GetAll()[1]
same({ #Resources.GetAll(), resource:GetName(), resource:GetStatus() }, { 1, "r", "running" })
same({ Resources.Start("r") }, { false, "the resource 'r' is already running" })
same({ Resources.Stop("nope") }, { false, "there is no resource 'nope'" })
same({ Resources.Restart("r") }, { true })
task.wait(0.2)
same({ Resources.Stop("r"), resource:GetStatus() }, { true, "stopped" })
same({ Resources.Stop("r") }, { false, "the resource 'r' is not running" })
task.wait(0.2)
same({ Resources.Start("r") }, { true })
same(log, { "run", "r stops", "run", "r stops", "run" })
--: client
local log = require("@shared/listen")
task.wait(1)
same(log, { "run", "r stops", "run", "r stops", "run" })

--- a player who joins later runs only the resources that are running
--@ players
--@ join 10 ann
--: resources/on/client/main.luau
world:setAttribute("on", true)
--: resources/off/client/main.luau
world:setAttribute("off", true)
--: server
task.wait()
assert(Resources.Stop("off"))
--: client
task.wait()
same(world:getAttributes(), { on = true })

--- a request from a handler is queued
--: resources/r/server/main.luau
Event.Add("quit", function()
	same({ Resources.Stop("r") }, { true })
	same({ Resources.Stop("r") }, { false, "the resource 'r' is not running" })
end)
--: server
task.wait()
local resource = Resources.GetAll()[1]
Event.Fire("quit")
same(resource:GetStatus(), "running")
task.wait()
same(resource:GetStatus(), "stopped")
Event.Add("again", function()
	same({ Resources.Start("r"), Resources.Restart("r"), resource:GetStatus() }, { true, true, "stopped" })
end)
Event.Fire("again")
task.wait()
same(resource:GetStatus(), "running")

--- stopping a resource removes what its scripts own and the instances that they added
--: resources/r/shared/main.luau
local function mark()
	world:setAttribute("alive", true)
end
world:add("Folder", { name = `of {game.isServer}` }):clone(world)
game.stepped:connect(mark)
Event.Add("OnPreTick", mark)
Timer.Set(mark, 50, 0)
if game.isServer then
	world.ask.onServerInvoke = mark
	world:add("Script", { code = "while task.wait() do world:setAttribute('alive', Resource.Name) end" })
end
--: shared/check.luau
eventually(function()
	return not world:find("of true")
end)
task.wait()
world:setAttribute("alive", nil)
task.wait(0.5)
same({ world:getAttribute("alive"), #world:children() }, { nil, 2 })
--: server
world:add("RemoteFunction", { name = "ask" })
task.wait(0.5)
same(#world:children(), 5)
Resources.Stop("r")
same(world.ask.onServerInvoke, nil)
require("@shared/check")
--: client
require("@shared/check")

--- a resource that stops itself leaves nothing behind
--@ players
--: resources/r/server/main.luau
task.wait()
assert(Resources.Stop("r"))
world:add("Folder")
same({ Event.Add("x", error) }, { false, "This script has stopped" })
task.wait()
error("it ran on")
--: server
task.wait(0.5)
same(world:children(), {})

--- a resource that fails while starting is rolled back whole
--@ error resources/bad/server/b.luau:2: boom
--: resources/bad/server/a.luau
world:add("Folder", { name = "half" })
Event.Add("x", error)
task.delay(0.1, error, "it ran on")
--: resources/bad/server/b.luau
if not world:getAttribute("fixed") then
	error("boom")
end
--: resources/bad/client/main.luau
error("the client's half started")
--: resources/good/server/main.luau
world:add("Folder", { name = "good" })
--: server
local started = {}
Event.Add("OnResourceStart", function(name)
	table.insert(started, name)
end)
task.wait(0.5)
local ok, why = Resources.Start("bad")
same({ ok, why }, { false, "the resource 'bad' failed to start: resources/bad/server/b.luau:2: boom" })
same({ Resources.GetAll()[1]:GetStatus(), started, Event.Fire("x") }, { "stopped", { "good" }, true })
same({ world:find("half"), world.good.name }, { nil, "good" })
task.wait(0.5)

--- a client's half that fails is rolled back on that client alone
--@ error boom
--: resources/r/client/main.luau
world:add("Folder", { name = "half" })
error("boom")
--: server
task.wait(0.5)
same(Resources.GetAll()[1]:GetStatus(), "running")
--: client
task.wait()
same(world:find("half"), nil)

--- the game's own hooks come back when a resource that replaced them fails
--@ error boom
--@ goodbye ann banned
--: resources/r/server/main.luau
if world:getAttribute("broken") then
	game.players.onAdmit = nil
	world.ask.onServerInvoke = print
	error("boom")
end
--: server
game.players.onAdmit = function()
	return false, "banned"
end
world:add("RemoteFunction", { name = "ask", onServerInvoke = tostring })
task.defer(function()
	world:setAttribute("broken", true)
	Resources.Restart("r")
end)
task.wait(0.2)
same(world.ask.onServerInvoke, tostring)

--- a resource that is asked to stop by a call still answers it
--: resources/r/server/main.luau
world:add("RemoteFunction", { name = "quit" }).onServerInvoke = function()
	task.wait()
	return Resources.Stop("r")
end
--: client
same(world.quit:invokeServer(), true)

--- a stopping resource takes no new work, and is ended if its handler waits for 10 s
--@ error the resource 'a' has been ended: OnResourceStop was still waiting after 10s
--: resources/a/server/main.luau
world:add("Folder", { name = "vault" })
Event.Add("deposit", Event.Cancel)
game.players.onAdmit = print
Event.Add("OnResourceStop", function()
	task.wait(9)
	world:setAttribute("saved", world.vault.name)
	task.wait(60)
end)
--: server
task.wait(0.5)
local a = Resources.GetAll()[1]
same({ Resources.Stop("a"), a:GetStatus(), Event.Fire("deposit"), game.players.onAdmit }, { true, "stopping", true })
task.wait(10.2)
same({ a:GetStatus(), world:getAttribute("saved"), world:find("vault") }, { "stopped", "vault" })

--- a run's Net messages do not reach the next run, on either side
--: resources/a/server/main.luau
local run = (world:getAttribute("run") or 0) + 1
world:setAttribute("run", run)
Net.AddEvent("up", function(from)
	same(from, run)
	world:setAttribute("heard", run)
end)
Event.Add("OnPreTick", function()
	Net.Broadcast("down", run)
end)
--: resources/a/client/main.luau
local run = world:getAttribute("run")
Net.AddEvent("down", function(from)
	same(from, run)
	Net.Send("up", run)
end)
--: server
task.wait(0.5)
Resources.Restart("a")
task.wait(0.5)
same(world:getAttribute("heard"), 2)

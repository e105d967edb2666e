--- the server is handed the sender's body, or nil, and the player
--: server
local remote = world:add("Remote", { name = "remote", accepts = "string" })
local bodies, senders = record(remote.onServer), record(remote.onServerPlayer)
local ann = remote.onServerPlayer:wait()
local body = ann.character
body:destroy()
remote:fireClient(ann, "again")
remote.onServerPlayer:wait()
same(bodies, { { body, "alive" }, { nil, "dead" } })
same(senders, { { ann, "alive" }, { ann, "dead" } })
--: client
game.world:find("remote"):fireServer("alive")
world.remote.onClient:wait()
world.remote:fireServer("dead")

--- fireClient takes a player or a body, and fireAllClients reaches everyone
--@ players ann bob
--: server
local remote = world:add("UnreliableRemote", { name = "remote", accepts = "string" })
remote:fireClient(player("ann"), "ann")
remote:fireClient(player("bob").character, "bob")
remote:fireAllClients("all")
fails("expected a Player or a player's body, got nil", remote.fireClient, remote, nil, "x")
fails("expected a Player or a player's body, got Instance", remote.fireClient, remote, world, "x")
same({ remote:isA("Remote"), remote.className }, { false, "UnreliableRemote" })
--: client
local heard = record(world.remote.onClient)
task.wait(0.2)
same(heard, { { game.players.localPlayer.name }, { "all" } })

--- each verb, signal and handler is refused on the wrong side, by name
--: server
local remote, ask = world:add("Remote", { name = "remote" }), world:add("RemoteFunction", { name = "ask" })
fails("fireServer can only be used on a client", remote.fireServer, remote)
fails("invokeServer can only be used on a client", ask.invokeServer, ask)
fails("onClient can only be used on a client", function()
	return remote.onClient
end)
fails("onClientInvoke can only be used on a client", function()
	ask.onClientInvoke = print
end)
fails('no member or child "invokeClient"', function()
	return remote.invokeClient
end)
fails('no member or child "fireClient"', function()
	return ask.fireClient
end)
fails("with a colon", remote.fireAllClients, ask)
--: client
local remote, ask, me = world.remote, world.ask, game.players.localPlayer
fails("fireClient can only be used on the server", remote.fireClient, remote, me)
fails("fireAllClients can only be used on the server", remote.fireAllClients, remote)
fails("invokeClient can only be used on the server", ask.invokeClient, ask, me)
for _, name in { "onServer", "onServerPlayer" } do
	fails(`{name} can only be used on the server`, function()
		return remote[name]
	end)
end
fails("onServerInvoke can only be used on the server", function()
	ask.onServerInvoke = print
end)

--- accepts holds in both directions, and is empty by default
--: server
local throw = world:add("Remote", { name = "throw", accepts = " vec3 , number? " })
local bare = world:add("Remote", { name = "bare" })
fails('"throw" refuses the message: argument 1 must be vec3, got nil', throw.fireAllClients, throw)
fails("argument 1 (number) is one too many", bare.fireAllClients, bare, 1)
for _, accepts in { "strnig", "string,", "number??", "string number", "?", string.rep("bool,", 16) .. "bool" } do
	fails("accepts is malformed", function()
		throw.accepts = accepts
	end)
end
fails('"Vector3" is not one of bool, number', world.add, world, "Remote", { accepts = "Vector3" })
local heard = record(throw.onServerPlayer)
task.wait(0.5)
same(heard, { { player("ann"), vec3(1, 2, 3) }, { player("ann"), vec3(1, 2, 3), 4 } })
--: client
local throw = world.throw
throw:fireServer(vec3(1, 2, 3))
throw:fireServer(vec3(1, 2, 3), 4)
fails("argument 2 must be number, got string", throw.fireServer, throw, vec3(1, 2, 3), "4")
fails("argument 3 (bool) is one too many", throw.fireServer, throw, vec3(1, 2, 3), 4, true)

--- the receiver checks accepts again, and counts what it refuses
--: server
local remote = world:add("Remote", { name = "remote", accepts = "string" })
local heard = record(remote.onServer)
task.wait(0.5)
same({ heard, remote.dropped }, { {}, 1 })
--: client
world.remote.accepts = "number"
world.remote:fireServer(5)

--- a message arrives after the tree changes of its tick
--: server
local remote = world:add("Remote", { name = "remote", accepts = "instance" })
local part = world:add("Part", { name = "old" })
player("ann")
task.wait()
local new = world:add("Part", { name = "new" })
remote:fireAllClients(new)
part.position = vec3(9, 9, 9)
--: client
local new = world.remote.onClient:wait()
same({ new, world.old.position }, { world.new, vec3(9, 9, 9) })

--- an instance destroyed on the way is nil, and refuses the message unless it is optional
--: server
local strict = world:add("Remote", { name = "strict", accepts = "instance" })
local loose = world:add("Remote", { name = "loose", accepts = "instance?, list" })
local up, down = world:add("Part", { name = "up" }), world:add("Part")
local strictHeard, looseHeard = record(strict.onServerPlayer), record(loose.onServerPlayer)
local ann = player("ann")
strict:fireClient(ann, down)
loose:fireClient(ann, down, { down, "kept" })
down:destroy()
Event.Add("OnPreTick", function()
	up:destroy()
end)
task.wait(0.5)
same({ strictHeard, strict.dropped, looseHeard }, { {}, 1, { { ann, nil, { nil, "kept" } } } })
--: client
local strictHeard, looseHeard = record(world.strict.onClient), record(world.loose.onClient)
world.strict:fireServer(world.up)
world.loose:fireServer(world.up, { world.up, "kept" })
task.wait(0.5)
same({ strictHeard, world.strict.dropped, looseHeard }, { {}, 1, { { nil, { nil, "kept" } } } })

--- 64 messages wait for the first connection, and none after that
--: server
local remote = world:add("Remote", { name = "remote", accepts = "number" })
game.players.joined:connect(function(who)
	for number = 1, 70 do
		remote:fireClient(who, number)
	end
end)
for number = 100, 101 do
	remote:fireClient(remote.onServerPlayer:wait(), number)
end
--: client
task.wait(0.5)
local remote, heard = world.remote, {}
local connection = remote.onClient:connect(function(number)
	table.insert(heard, number)
end)
task.wait()
same({ #heard, heard[1], heard[64], remote.dropped }, { 64, 1, 64, 6 })
connection:disconnect()
remote:fireServer(0)
task.wait(0.5)
remote:fireServer(0)
same(remote.onClient:wait(), 101)

--- destroying what a remote hangs off closes it
--: server
local folder = world:add("Folder", { name = "folder" })
local remote = folder:add("Remote", { name = "remote" })
local heard = 0
remote.onServer:connect(function()
	heard += 1
	folder:destroy()
end)
task.wait(0.5)
same(heard, 1)
fails('"remote" has been destroyed', remote.fireAllClients, remote)
--: client
local remote = world.folder.remote
remote:fireServer()
remote:fireServer()
task.wait(0.3)
fails('"remote" has been destroyed', remote.fireServer, remote)

--- six messages a tick pass on each remote from each client
--@ players ann bob
--: server
local remotes, heard = {}, {}
for name, class in { a = "Remote", b = "Remote", c = "UnreliableRemote" } do
	remotes[name] = world:add(class, { name = name, accepts = "number" })
	remotes[name].onServerPlayer:connect(function(who, number)
		heard[`{who} {name}`] = `{heard[`{who} {name}`] or ""}{number}`
	end)
end
task.wait(0.5)
for _, who in { "ann", "bob" } do
	same({ heard[`{who} a`], heard[`{who} b`], heard[`{who} c`] }, { "1234560", "123456", "123456" })
end
same({ remotes.a.dropped, remotes.b.dropped, remotes.c.dropped }, { 6, 0, 2 })
--: client
for name, count in { a = 9, b = 6, c = 7 } do
	for number = 1, count do
		world[name]:fireServer(number)
	end
end
task.wait()
world.a:fireServer(0)

--- messages, calls and Net events keep their order across remotes
--: shared/order.luau
local heard = {}
local function note(...)
	table.insert(heard, (select(select("#", ...), ...)))
end
local a, b, ask = world.a, world.b, world.ask
Net.AddEvent("net", note)
if game.isServer then
	a.onServer:connect(note)
	b.onServer:connect(note)
	ask.onServerInvoke = note
	local ann = player("ann")
	b:fireClient(ann, 1)
	Net.Broadcast("net", 2)
	task.spawn(ask.invokeClient, ask, ann, 3)
	a:fireAllClients(4)
	b:fireClient(ann, 5)
else
	a.onClient:connect(note)
	b.onClient:connect(note)
	ask.onClientInvoke = note
	b:fireServer(1)
	Net.Send("net", 2)
	task.spawn(ask.invokeServer, ask, 3)
	a:fireServer(4)
	b:fireServer(5)
end
task.wait(0.5)
same(heard, { 1, 2, 3, 4, 5 })
--: server
for name, class in { a = "Remote", b = "UnreliableRemote", ask = "RemoteFunction" } do
	world:add(class, { name = name, accepts = "number" })
end
require("@shared/order")
--: client
require("@shared/order")

--- a joiner does not hear what was sent to everyone before it joined
--@ players ann bob
--: server
local remote = world:add("Remote", { name = "remote", accepts = "string" })
game.players.joined:connect(function(who)
	remote:fireAllClients(who.name)
end)
--: client
local heard = record(world.remote.onClient)
task.wait(0.2)
same(heard, if game.players.localPlayer.name == "ann" then { { "ann" }, { "bob" } } else { { "bob" } })

--- what a player sent before leaving still runs, and a message to them is counted
--@ leave 3 ann
--: server
local remote = world:add("Remote", { name = "remote" })
local ann = remote.onServerPlayer:wait()
task.wait(0.2)
remote:fireClient(ann)
same(remote.dropped, 1)
--: client
world.remote:fireServer()

--- a message on a remote that is destroyed in the same tick is counted on it
--: server
local remote, ann = world:add("Remote"), player("ann")
task.wait()
remote:fireAllClients()
remote:fireClient(ann)
remote:destroy()
task.wait()
same(remote.dropped, 2)

--- a player has a body by the time that joined fires
--: server
local spawned = record(game.players.spawned)
local ann = game.players.joined:wait()
local body = ann.character
same({ ann.id, ann.name, ann.claims, ann:ping() }, { "id-ann", "ann", { role = "tester" }, 0 })
same({ body.className, body.parent, body.owner, body.humanoid.health }, { "Character", world, "id-ann", 100 })
same({ game.players:list(), game.players:byId(ann.id), game.players:playerOf(body) }, { { ann }, ann, ann })
same({ game.players:byId("nobody"), game.players:playerOf(world), game.players:playerOf(nil) }, {})
same({ ann:GetName(), ann:GetUserId(), ann:GetNetId(), ann:GetPing() }, { "ann", "id-ann", 1, 0 })
same(World.GetPlayers(), { ann })
task.wait()
same(spawned, { { ann, body } })
fails("me can only be used on a client", game.players.me, game.players)
--: client
local me = game.players.localPlayer
same({ me.id, me.name, me:GetNetId(), World.GetPlayers() }, { "id-ann", "ann", 1, { me } })
same({ me.character, game.players:playerOf(game.players:me()) }, { game.players:me(), me })
fails("player:spawn can only be used on the server", me.spawn, me)
fails("player:kick can only be used on the server", me.kick, me)
fails("claims can only be used on the server", function()
	return me.claims
end)

--- both sides hear players come and go, and net ids are reused
--@ join 10 bob
--@ leave 20 bob
--@ join 30 cat
--: shared/watch.luau
local log = {}
for _, name in { "joined", "spawned", "leaving" } do
	game.players[name]:connect(function(who)
		if who.name == "bob" then
			table.insert(log, `{name} {who.character ~= nil} {#game.players:list()}`)
		end
	end)
end
local bob = player("bob")
local body = bob.character
same(player("cat"):GetNetId(), 2)
same(log, { "joined true 2", "spawned true 2", "leaving true 2" })
same({ bob.name, bob.id, body.destroyed, bob.character, game.players:byId(bob.id) }, { "bob", "id-bob", true })
--: server
require("@shared/watch")
--: client
if game.players.localPlayer.name == "ann" then
	require("@shared/watch")
end

--- a player's name cannot shadow a child of the world
--@ players flag
--: server
player("flag")
same(world:find("flag"), nil)

--- without autoSpawn there is no body until spawn, which replaces a living one
--: server
game.players.autoSpawn = false
local ann = player("ann")
same(ann.character, nil)
task.wait(0.2)
local first = ann:spawn(vec3(1, 2, 3))
same({ ann.character, first.position }, { first, vec3(1, 2, 3) })
task.wait(0.2)
ann:spawn()
assert(first.destroyed and ann.character ~= first)
task.wait(0.2)
ann.character.humanoid.health = 0
task.wait(6)
same(ann.character, nil)
--: client
same(game.players:me(), nil)
local who, body = game.players.spawned:wait()
same({ who, body, body.position }, { game.players.localPlayer, game.players:me(), vec3(1, 2, 3) })
game.players.spawned:wait()
assert(body.destroyed and game.players:me() ~= body)

--- health stays in range, and death removes the body until it respawns
--: server
same({ game.players.autoSpawn, game.players.respawnTime }, { true, 5 })
local ann = player("ann")
local body = ann.character
local deaths = record(body.humanoid.died)
body.humanoid.health = 500
same(body.humanoid.health, 100)
body.humanoid.maxHealth = 40
same(body.humanoid.health, 40)
fails("NaN", function()
	body.humanoid.health = 0 / 0
end)
same(world:add("Humanoid", { health = 200, maxHealth = 300 }).health, 200)
task.wait()
body.humanoid.health -= 70
same({ body.humanoid.health, #deaths, body.destroyed, ann.character }, { 0, 1, true })
local died = game.tick
game.players.spawned:wait()
same({ game.tick - died, ann.character.humanoid.health }, { 100, 100 })
game.players.respawnTime = 0.5
ann.character.humanoid.health = 0
same({ game.players.spawned:wait(0.6) ~= nil }, { true })
--: client
game.players:me().humanoid.died:wait()
task.wait()
same(game.players:me(), nil)
game.players.spawned:wait()

--- a kicked player gets what was sent before, and the reason
--@ players ann bob
--@ goodbye ann too loud
--@ goodbye bob kicked
--: server
local ann, left = player("ann"), record(game.players.leaving)
local heard = 0
Net.AddEvent("shout", function()
	heard += 1
	Net.Sender():kick("too loud")
end)
player("bob"):Kick()
task.wait(0.5)
same({ heard, #left, game.players:list() }, { 1, 2, {} })
fails("ann has left", ann.spawn, ann)
--: client
Net.Send("shout")
Net.Send("shout")

--- a second login replaces the first, with leaving before joined
--@ join 10 ann
--@ goodbye ann logged in again
--: server
local log = {}
game.players.joined:connect(function()
	table.insert(log, "joined")
end)
game.players.leaving:connect(function()
	table.insert(log, "leaving")
end)
task.wait(1)
same(log, { "joined", "leaving", "joined" })
same({ game.players:byId("id-ann") }, game.players:list())

--- onAdmit may wait, and refuses by returning false, raising or taking 10 seconds
--@ players ann banned broken slow
--@ goodbye banned you are banned
--@ goodbye broken could not admit you
--@ goodbye slow took too long
--@ error database password
--@ secret banned lobby
--@ secret broken password
--@ secret slow lobby
--@ secret ann banned
--: server
local remote = world:add("Remote", { name = "lobby", accepts = "string" })
local joined, left = record(game.players.joined), record(game.players.leaving)
game.players.onAdmit = function(who)
	same({ who.character, game.players:byId(who.id) }, {})
	remote:fireClient(who, "held")
	task.wait(if who.name == "slow" then 10.1 else 1)
	if who.name == "broken" then
		error("database password")
	end
	return who.name ~= "banned", "you are banned"
end
task.wait(11)
same({ joined, left }, { { { player("ann") } }, {} })
--: client
same(world.lobby.onClient:wait(), "held")

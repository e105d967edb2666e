--- a client finds the tree in place, and hears it change
--: server
local score = world:add("NumberValue", { name = "score", value = 1 })
local a, b = world:add("Folder", { name = "a" }), world:add("Folder", { name = "b" })
world:setAttribute("round", 1)
player("ann")
task.wait()
score.value = 2
score.value = 3
world:setAttribute("round", 2)
local part = a:add("Part", { name = "part" })
part.position = vec3(1, 2, 3)
task.wait()
part.parent = b
task.wait()
part:destroy()
--: client
same({ world.score.value, world:getAttribute("round") }, { 1, 1 })
local changes, attributes = record(world.score.changed), record(world.attributeChanged)
local removed = record(world.a.childRemoved)
local part = world.a.childAdded:wait()
same({ part.position, world.score.value, world:getAttribute("round") }, { vec3(1, 2, 3), 3, 2 })
same(world.b.childAdded:wait(), part)
part.destroying:wait()
task.wait()
same({ changes, attributes, removed }, { { { "value" } }, { { "round" } }, { { part } } })
same({ part.destroyed, part.name }, { true, "part" })

--- a client's write stays local until the server next changes that property
--: server
local part = world:add("Part", { name = "part" })
task.wait(0.5)
same({ part.position, world:find("mine") }, { vec3(0, 0, 0) })
part.size = vec3(2, 2, 2)
task.wait(0.5)
part.position = vec3(5, 5, 5)
task.wait(0.5)
part:destroy()
--: client
local part = world.part
part.position = vec3(1, 1, 1)
world:add("Folder", { name = "mine" })
local child = part:add("Folder")
same(part.changed:wait(), "size")
same(part.position, vec3(1, 1, 1))
same(part.changed:wait(), "position")
same(part.position, vec3(5, 5, 5))
world.childRemoved:wait()
same({ child.destroyed, world.mine.destroyed }, { true, false })

--- nothing under a ServerStorage replicates until it is moved out
--@ secret ann swordfish
--: server
local storage = world:add("ServerStorage", { name = "swordfish" })
storage:setVisibleTo(nil)
local prize = storage:add("StringValue", { name = "prize", value = "swordfish" })
world:add("ObjectValue", { name = "pointer", value = prize })
task.wait(0.5)
prize.value = "gold"
prize.parent = world
--: client
same({ #world:children(), world.pointer.value }, { 2 })
same(world.pointer.changed:wait(), "value")
same(world.pointer.value.value, "gold")

--- setVisibleTo limits a subtree and its clones, and nil lifts the limit
--@ players ann bob
--@ join 8 cat
--@ secret bob ace of spades
--@ secret cat ace of spades
--: server
local ann = player("ann")
local hand = world:add("Folder", { name = "hand" })
local card = hand:add("StringValue", { name = "card", value = "ace of spades" })
hand:setVisibleTo({ ann })
hand:clone(world).name = "copy"
world:setAttribute("top", { card = card })
task.wait(1)
card.value = "shown"
hand:setVisibleTo(nil)
task.wait(0.5)
hand:setVisibleTo({})
fails("expected a list of players", hand.setVisibleTo, hand, ann)
--: client
local isAnn = game.players.localPlayer.name == "ann"
task.wait(0.25)
same({ world:find("hand") ~= nil, world:find("copy") ~= nil }, { isAnn, isAnn })
same(world:getAttribute("top").card ~= nil, isAnn)
local card = eventually(function()
	local top = world:getAttribute("top").card
	return top and top.value == "shown" and top
end)
same({ card.parent.name, world:find("copy") ~= nil }, { "hand", isAnn })
card.destroying:wait()
task.wait()
same(world:getAttribute("top"), {})
fails("only be used on the server", world.setVisibleTo, world, {})

--- a hidden remote sends nothing to a player, and a hidden argument arrives as nil
--@ players ann bob
--@ secret bob whisper
--: server
local ann, bob = player("ann"), player("bob")
local private = world:add("Remote", { name = "private", accepts = "string" })
local ask = world:add("RemoteFunction", { name = "ask" })
local public = world:add("Remote", { name = "public", accepts = "instance?" })
private:setVisibleTo({ ann })
ask:setVisibleTo({ ann })
private:fireAllClients("whisper")
private:fireClient(bob, "whisper")
public:fireAllClients(private)
fails("cannot see", ask.invokeClient, ask, bob)
same(private.dropped, 1)
--: client
local pointed = world:waitForChild("public").onClient:wait()
same(pointed, world:find("private"))
if game.players.localPlayer.name == "ann" then
	same(pointed.onClient:wait():upper(), "WHISPER")
end

--- a message is for those who could see its remote when it was sent
--@ players ann bob
--@ secret bob plans
--: server
local ann, bob = player("ann"), player("bob")
local radio = world:add("Remote", { name = "radio", accepts = "string" })
radio:setVisibleTo({ ann })
radio:fireAllClients("plans")
radio:fireClient(bob, "plans")
radio:setVisibleTo(nil)
radio:fireAllClients("public")
--: client
local heard = record(world.radio.onClient)
task.wait(0.2)
same(#heard, if game.players.localPlayer.name == "ann" then 2 else 1)

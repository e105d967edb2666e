--- every kind crosses in both directions, and only as its own kind
--: shared/samples.luau
return function()
	return {
		bool = false,
		number = 0.1,
		string = "é\0",
		vec2 = vec2(0.1, 2),
		vec3 = vec3(0.1, 2, 3),
		vec4 = vec4(0.1, 2, 3, 4),
		quat = quat.axisAngle(vec3(1, 1, 0), 1),
		cframe = cframe.lookAt(vec3(1, 2, 3), vec3(0, 0, 0)),
		color = color(0.1, 0.2, 0.3, 0.4),
		udim2 = udim2(0.1, 2, 0.3, 4),
		instance = world.bool,
		player = player("ann"),
		list = { 1, { "two" }, world },
		table = { key = { vec3(1, 2, 3) }, [""] = true },
	}
end
--: server
for kind in string.gmatch("bool number string buffer vec2 vec3 vec4 quat cframe color udim2 instance player list table", "%S+") do
	world:add("RemoteFunction", { name = kind, accepts = kind }).onServerInvoke = function(_, value)
		if kind ~= "buffer" and not (type(value) == "table" and next(value) == nil) then
			same(value, require("@shared/samples")()[kind])
		end
		return value
	end
end
--: client
local samples = require("@shared/samples")()
for kind, value in samples do
	local remote = world[kind]
	same(remote:invokeServer(value), value)
	for other, wrong in samples do
		if other ~= kind then
			fails(`must be {kind}, got {other}`, remote.invokeServer, remote, wrong)
		end
	end
end
same(buffer.tostring(world.buffer:invokeServer(buffer.fromstring("\255\0"))), "\255\0")
same({ world.list:invokeServer({}), world.table:invokeServer({}) }, { {}, {} })

--- what may not cross is an error that gives the path and names what may
--: server
fails("argument 1: a function is not allowed; what may cross is", Net.Broadcast, "x", print)
Net.Broadcast("x", 0 / 0, math.huge)
--: client
local cyclic = { inner = {} }
cyclic.inner.outer = cyclic
for expected, value in
	{
		["argument 2.a[2]: a function is not allowed; what may cross is"] = { a = { 1, print } },
		["argument 2: a thread is not allowed"] = coroutine.running(),
		["argument 2: a Signal is not allowed"] = game.stepped,
		["argument 2.a: a table's keys must be all text"] = { a = { 1, key = 2 } },
		["argument 2: a table's keys"] = { [1.5] = true },
		["argument 2[1]: a table's keys"] = { { [world] = true } },
		["argument 2: the list has a hole at [2]"] = { [1] = 1, [3] = 3 },
		["argument 2.inner.outer: the table contains itself"] = cyclic,
		["argument 2[1]: text must be UTF-8; binary data goes in a buffer"] = { "\255" },
		["argument 2: a local instance"] = world:add("Part"),
		["argument 2.n: NaN and infinity"] = { n = 0 / 0 },
		["argument 2[1]: NaN and infinity"] = { vec3(1, math.huge, 1) },
		["argument 2: NaN and infinity"] = color(0 / 0, 0, 0),
	}
do
	fails(expected, Net.Send, "x", true, value)
end
local shared = {}
Net.Send("x", { shared, shared })
local mine = world:add("Remote")
fails("made locally", mine.fireServer, mine)

--- each limit holds at its edge, in both directions
--: shared/edges.luau
local function nested(levels)
	return if levels == 0 then true else { nested(levels - 1) }
end
local send, bytes, peerBytes = Net.Send, 32 * 1024, 1024 * 1024
if game.isServer then
	send, bytes, peerBytes = Net.Broadcast, peerBytes, bytes
end
local heard = {}
Net.AddEvent("edge", function(...)
	table.insert(heard, { ... })
end)
player("ann")
send("edge", unpack(table.create(16, 1)))
fails("the limit is 16", send, "edge", unpack(table.create(17, 1)))
send("edge", nested(8))
fails("the limit is 8 levels", send, "edge", nested(9))
send("edge", 1, table.create(254, 1))
fails("the limit is 256", send, "edge", 1, table.create(255, 1))
-- Encoding one long text adds eight bytes.
send("edge", string.rep("x", bytes - 8))
fails("too large", send, "edge", string.rep("x", bytes - 7))
fails("too large", send, "edge", buffer.create(bytes + 1))
task.wait(0.5)
same(heard, { table.create(16, 1), { nested(8) }, { 1, table.create(254, 1) }, { string.rep("x", peerBytes - 8) } })
--: server
require("@shared/edges")
--: client
require("@shared/edges")

--- a message is a copy as it was when it was sent, and nil keeps its place
--: server
local data = { n = 1 }
Net.SendToPlayer(player("ann"), "x", nil, data, nil)
data.n = 2
--: client
local heard
Net.AddEvent("x", function(...)
	heard = table.pack(...)
end)
task.wait(0.2)
same(heard, { nil, { n = 1 }, nil, n = 3 })

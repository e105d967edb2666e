--- instances are added, found and listed
--: server
local folder = world:add("Folder", { name = "map" })
local a, b = folder:add("Part", { name = "a" }), folder:add("Part")
local inner = a:add("NumberValue", { name = "name" })
same({ b.name, b.className, b.parent, b.destroyed }, { "Part", "Part", folder, false })
same({ world.map, folder:find("a"), folder:find("nope") }, { folder, a })
same({ a.name, a:find("name") }, { "a", inner })
same(folder:children(), { a, b })
same(folder:descendants(), { a, inner, b })
same(inner:getFullName(), "world.map.a.name")
same(({ [a] = "key" })[world.map.a], "key")
same({ a:isA("Part"), a:isA("Instance"), a:isA("Folder") }, { true, true, false })
same(player("ann").character:isA("Part"), true)
b.name = "a"
same(folder.a, a)
a.parent = world
same({ folder.a, folder:children() }, { b, { b } })

--- classes have their defaults
--: server
local part, humanoid = world:add("Part"), world:add("Humanoid")
same({ part.position, part.rotation, part.size }, { vec3(0, 0, 0), quat.identity(), vec3(1, 1, 1) })
same({ part.color, part.cframe }, { color(1, 1, 1), cframe(0, 0, 0) })
same({ humanoid.health, humanoid.maxHealth }, { 100, 100 })
same(world:add("RemoteFunction").timeout, 30)
same(world:add("Remote").accepts, "")
for class, values in
	{
		NumberValue = { 0, 0.1 },
		StringValue = { "", "text" },
		BoolValue = { false, true },
		Vector3Value = { vec3(0, 0, 0), vec3(1, 2, 3) },
		ColorValue = { color(1, 1, 1), color(0, 0, 1) },
		ObjectValue = { nil, part },
	}
do
	same(world:add(class).value, values[1])
	same(world:add(class, { value = values[2] }).value, values[2])
end
local turn = quat.axisAngle(vec3(0, 1, 0), 1)
part.cframe = cframe(vec3(1, 2, 3), turn)
same({ part.position, part.rotation }, { vec3(1, 2, 3), turn })

--- mistakes are errors that name them, and change nothing
--@ players
--: server
local part = world:add("Part", { name = "part" })
local child = part:add("Folder")
local function set(instance, name, value)
	instance[name] = value
end
fails('no class "Prat"', world.add, world, "Prat")
fails("Player cannot be added", world.add, world, "Player")
fails('world.part (Part) has no member or child "nope"', function()
	return part.nope
end)
fails('Part has no member "nope"', set, part, "nope", 1)
fails('Part has no member "nope"', world.add, world, "Part", { nope = 1 })
fails("Part.position must be vec3, got number", set, part, "position", 5)
fails("Part.cframe must be cframe, got vec3", set, part, "cframe", vec3(1, 2, 3))
fails("Part.name must be string, got nil", set, part, "name", nil)
fails("Part.name: a function", set, part, "name", print)
fails("UTF-8", set, part, "name", "\255")
fails("1,024 characters", set, part, "name", string.rep("é", 1025))
fails("Part.className cannot be assigned", set, part, "className", "Folder")
fails("cycle", set, part, "parent", child)
fails("cycle", set, part, "parent", part)
fails("expected an Instance, got number", set, part, "parent", 5)
fails("world cannot be", world.destroy, world)
fails("world cannot be", set, world, "parent", part)
same(world:descendants(), { part, child })

--- changed is silent when the value is the same
--: server
local value = world:add("NumberValue")
local changes = record(value.changed)
for _, number in { 0, 1, 1, 0 / 0, 0 / 0 } do
	value.value = number
end
value.name = "renamed"
value.name = "renamed"
value.parent = world
value.parent = nil
same(changes, { { "value" }, { "value" }, { "name" }, { "parent" } })

--- childAdded fires after the properties are set, and childRemoved on a move or a destroy
--: server
local a, b, log = world:add("Folder", { name = "a" }), world:add("Folder", { name = "b" }), {}
for _, folder in { a, b } do
	folder.childAdded:connect(function(child)
		table.insert(log, `{folder} +{child} {child.value}`)
	end)
	folder.childRemoved:connect(function(child)
		table.insert(log, `{folder} -{child} {child.destroyed}`)
	end)
end
local child = a:add("NumberValue", { name = "n", value = 7 })
child.parent = b
child:destroy()
same(log, { "a +n 7", "a -n false", "b +n 7", "b -n true" })

--- a destroyed instance keeps its name and refuses changes
--: server
local folder = world:add("Folder", { name = "doomed" })
local part = folder:add("Part", { name = "part", position = vec3(1, 2, 3) })
local reference = world:add("ObjectValue", { value = part })
local connection, order = part.changed:connect(print), {}
for _, instance in { part, folder } do
	instance.destroying:connect(function()
		table.insert(order, `{instance:getFullName()} {instance.destroyed}`)
		folder:destroy()
	end)
end
folder:destroy()
folder:destroy()
same(order, { "world.doomed false", "world.doomed.part false" })
same({ part.destroyed, part.name, part.position, part.parent }, { true, "part", vec3(1, 2, 3) })
same({ world:find("doomed"), reference.value, folder:find("part") }, {})
same({ connection.connected, part.changed:connect(print).connected }, { false, false })
fails('"part" has been destroyed', function()
	part.name = "x"
end)
fails("destroyed", part.add, part, "Part")
fails("destroyed", part.setAttribute, part, "x", 1)
fails("destroyed", function()
	reference.parent = folder
end)

--- waitForChild returns a child that is there, added, moved in or renamed, and nil on timeout
--: server
local there = world:add("Folder", { name = "there" })
same(world:waitForChild("there"), there)
task.delay(0.1, there.add, there, "Part", { name = "added" })
local added = there:waitForChild("added", 5)
task.delay(0.1, function()
	added.parent = world
	task.wait()
	added.name = "renamed"
end)
same(world:waitForChild("added"), added)
same(world:waitForChild("renamed"), added)
same(world:waitForChild("never", 0.1), nil)
task.defer(there.destroy, there)
same(there:waitForChild("never"), nil)

--- attributes hold copies, and announce changes
--: server
local part = world:add("Part")
local changes, list = record(part.attributeChanged), { 1, 2 }
part:setAttribute("list", list)
part:setAttribute("list", { 1, 2 })
part:setAttribute("team", "red")
part:setAttribute("never", nil)
table.clear(list)
same(part:getAttributes(), { list = { 1, 2 }, team = "red" })
part:setAttribute("team", nil)
same(part:getAttribute("team"), nil)
same(changes, { { "list" }, { "team" }, { "team" } })
fails("attribute bad: a function", part.setAttribute, part, "bad", print)

--- a clone is deep, and its references follow it
--: server
local model, outside = world:add("Folder", { name = "model" }), world:add("Part")
local part = model:add("Part", { name = "part", size = vec3(2, 2, 2) })
part:setAttribute("links", { part, outside })
model:add("ObjectValue", { name = "main", value = part })
local added = record(world.childAdded)
local copy = model:clone(world)
same(added, { { copy } })
assert(copy ~= model and copy.part ~= part)
same({ copy.name, copy.part.size, copy.main.value }, { "model", vec3(2, 2, 2), copy.part })
same(copy.part:getAttribute("links"), { copy.part, outside })
same(model:clone().parent, nil)
same(player("ann").character:clone().owner, "")

--- a property that is read and written again and again keeps its rules
--: server
local a, b, flag = world:add("Part"), world:add("Part"), world:add("BoolValue")
for _ = 1, 3 do
	a.position += vec3(1, 0, 0)
	b.position += a.position
	a.size += a.position
	flag.value = not flag.value
end
same({ a.position, b.position, a.size, flag.value }, { vec3(3, 0, 0), vec3(6, 0, 0), vec3(7, 1, 1), true })
same(a.cframe, cframe(3, 0, 0))
for _, wrong in { 1, true, "far" } do
	assert(not pcall(function()
		a.position = wrong
	end))
end
assert(not pcall(function()
	return a[1]
end))

local heard = 0
a.changed:connect(function()
	heard += 1
end)
a.position += vec3(1, 0, 0)
same(heard, 1)

b.position += vec3(1, 0, 0)
b:destroy()
same(b.position, vec3(7, 0, 0))
assert(not pcall(function()
	b.position = vec3(0, 0, 0)
end))

--- a loop over a large world reaches the right parts while they are replaced
--: server
local parts = {}
for index = 1, 5000 do
	parts[index] = world:add("Part", { position = vec3(index, 0, 0) })
end
for round = 1, 12 do
	for index = 1, 500 do
		parts[index].position += vec3(0, 1, 0)
		same(parts[index].position, vec3(index, round, 0))
	end
	local old = parts[round]
	for index = round, 500, 3 do
		parts[index]:destroy()
		parts[index] = world:add("Part", { position = vec3(index, round, 0) })
	end
	task.wait()
	same(old.position, vec3(round, round, 0))
end

--- a Script runs its code or source on the server, and a LocalScript on each client
--@ secret ann swordfish
--@ secret ann server/job
--: server/job.luau
script:setAttribute("ran", game.isServer)
--: client/job.luau
script:setAttribute("ran", game.isClient)
--: server
local mark = "script:setAttribute('ran', true)"
local scripts = {
	world:add("Script", { name = "a", code = `{mark} -- swordfish` }),
	world:add("Script", { name = "b", source = "server/job.luau" }),
	world:add("LocalScript", { name = "c", code = mark }),
	world:add("LocalScript", { name = "d", source = "client/job" }),
}
same(scripts[1]:getAttribute("ran"), nil)
task.wait()
for index, each in scripts do
	same(each:getAttribute("ran"), index <= 2 or nil)
end
fails('no script "server/nope"', world.add, world, "Script", { source = "server/nope" })
fails("must be in a client or shared folder", world.add, world, "LocalScript", { source = "server/job" })
--: client
task.wait()
same({ world.c:getAttribute("ran"), world.d:getAttribute("ran") }, { true, true })
same({ world.a.code, world.b.source }, { "", "" })

--- stopping a script ends its connections, subscriptions, handlers, timers and threads
--: server/busy.luau
local function count()
	world:setAttribute("count", (world:getAttribute("count") or 0) + 1)
end
game.stepped:connect(count)
messaging:subscribe("t", count)
Event.Add("e", count)
Timer.Set(count, 50, 0)
task.delay(0.5, count)
coroutine.wrap(function()
	while game.stepped:wait() do
		count()
	end
end)()
while task.wait() do
	count()
end
--: server
local stops = {
	function(busy)
		busy.enabled = false
	end,
	function(busy)
		busy.parent:destroy()
	end,
	function(busy)
		busy.parent.parent = nil
	end,
}
for _, stop in stops do
	local busy = world:add("Folder"):add("Script", { source = "server/busy" })
	task.wait(0.2)
	assert(world:getAttribute("count") > 8)
	stop(busy)
	world:setAttribute("count", 0)
	messaging:publish("t")
	Event.Fire("e")
	task.wait(1)
	same(world:getAttribute("count"), 0)
end

--- a script that stops itself runs on until its next wait
--: server
world:add("Script", {
	code = [[
		script.enabled = false
		world:setAttribute("connected", game.stepped:connect(error).connected)
		task.wait()
		world:setAttribute("after", true)
	]],
})
task.wait(0.5)
same(world:getAttributes(), { connected = false })

--- enabling a script runs it afresh, on both sides
--: server
local code = "runs = (runs or 0) + 1; messaging:publish('ran', runs)"
local runs = {}
messaging:subscribe("ran", function(count)
	table.insert(runs, count)
end)
local scripts = { world:add("Script", { code = code }), world:add("LocalScript", { code = code }) }
world:add("Script", { code = code, enabled = false })
task.wait(0.5)
for _, each in scripts do
	each.enabled = false
	each.enabled = true
end
task.wait(0.5)
same(runs, { 1, 1 })
--: client
local runs = {}
messaging:subscribe("ran", function(count)
	table.insert(runs, count)
end)
task.wait(1)
same(runs, { 1, 1 })

--- a clone of a script runs once it is in the world
--: server
local original = world:add("Script", { name = "one", code = "world:setAttribute(script.name, true)" })
local copy = original:clone()
copy.name = "two"
task.wait(0.2)
same(world:getAttributes(), { one = true })
copy.parent = world
task.wait()
same(world:getAttributes(), { one = true, two = true })

--- code with a syntax error is logged, and bytecode is never loaded
--@ error <broken.code>:1:
--@ error <Script.code>:1:
--: server
world:add("Script", { name = "broken", code = "local = 1" })
world:add("Script", { code = "\6\3\0" })
task.wait(0.2)

--- spawn runs at once, defer later in the tick, and delay when it is due
--: server
local order, start = {}, game.tick
local function note(word)
	table.insert(order, `{word} {game.tick - start}`)
end
task.delay(0.2, note, "late")
task.delay(0.1, note, "early")
task.defer(note, "deferred")
task.spawn(note, "spawned")
note("main")
same(task.wait(0.25), 0.25)
same(order, { "spawned 0", "main 0", "deferred 0", "early 2", "late 4" })
same({ task.wait(), task.wait(0), task.wait(-1) }, { 0.05, 0.05, 0.05 })
fails("NaN", task.wait, 0 / 0)
fails("expected a function or a thread, got nil", task.spawn)

--- cancel ends a waiting thread at once, and a running one at its next wait
--: server
local steps = {}
local waiting = task.delay(0.1, table.insert, steps, "delayed")
task.cancel(waiting)
task.cancel(waiting)
same(coroutine.status(waiting), "dead")
local running = task.spawn(function()
	task.cancel(coroutine.running())
	table.insert(steps, "before")
	task.wait()
	table.insert(steps, "after")
end)
task.wait(0.5)
same(steps, { "before" })
same(coroutine.status(running), "dead")

--- a thread that is resumed early is not woken again by its old wait
--: server
local woken = {}
local thread = task.spawn(function()
	table.insert(woken, task.wait(0.2))
	table.insert(woken, task.wait(1))
end)
task.spawn(thread, "early")
task.wait(1.5)
same(woken, { "early", 1 })

--- a script's own coroutine can wait, and a metamethod cannot
--: server
local waited
coroutine.wrap(function()
	waited = task.wait(0.1)
end)()
fails("cannot wait here", function()
	return setmetatable({}, {
		__index = function()
			return task.wait()
		end,
	}).x
end)
task.wait(0.2)
same(waited, 0.1)

--- a chain of defers does not hold up the tick
--: server
local function again()
	task.defer(again)
end
again()
task.wait(0.2)

--- handlers run at once and in order, until they are disconnected
--: server
local value, order = world:add("NumberValue"), {}
local second
local first = value.changed:connect(function()
	table.insert(order, "first")
	if value.value == 2 then
		second:disconnect()
		value.changed:once(function()
			table.insert(order, "added")
		end)
	end
end)
second = value.changed:connect(function()
	table.insert(order, "second")
end)
local once = value.changed:once(function()
	table.insert(order, "once")
end)
value.value = 1
same(order, { "first", "second", "once" })
same({ first.connected, once.connected }, { true, false })
table.clear(order)
value.value = 2
first:disconnect()
first:disconnect()
value.value = 3
same(order, { "first", "added" })
same(first.connected, false)

--- a signal's wait gives the arguments, true for none, and nil on timeout
--: server
local value = world:add("NumberValue")
task.delay(0.1, function()
	value.value = 1
end)
same({ value.changed:wait(5) }, { "value" })
same(table.pack(value.changed:wait(0.1)), { n = 1 })
task.delay(0.1, value.destroy, value)
same({ value.destroying:wait() }, { true })

--- a handler that waits does not hold up the others, and keeps its own thread
--: server
local value, threads, order = world:add("NumberValue"), {}, {}
value.changed:connect(function()
	table.insert(threads, coroutine.running())
	task.wait()
	table.insert(order, "slow")
end)
value.changed:connect(function()
	table.insert(threads, coroutine.running())
	table.insert(order, "quick")
end)
value.value = 1
task.wait(0.2)
same(order, { "quick", "slow" })
assert(threads[1] ~= threads[2])

--- signals nest 64 deep
--@ error nested too deep: the limit is 64
--: server
local value, deepest = world:add("NumberValue"), 0
value.changed:connect(function()
	deepest = value.value
	value.value += 1
end)
value.value = 1
same(deepest, 64)

--- a tick runs joins, messages, due waits and then stepped
--@ players ann
--@ join 3 bob
--: server
local order, remote = {}, world:add("Remote", { name = "remote" })
local function note(word)
	return function()
		if game.tick == 3 then
			table.insert(order, word)
		end
	end
end
Event.Add("OnPostTick", note("post"))
game.stepped:connect(note("stepped"))
task.delay(0.1, note("wait"))
remote.onServer:connect(note("message"))
game.players.joined:connect(note("join"))
Event.Add("OnPreTick", note("pre"))
task.wait(0.5)
same(order, { "pre", "join", "message", "wait", "stepped", "post" })
--: client
world.remote:fireServer()

--- a timer runs as often as it is told, with its arguments, and does not drift
--: server
local ticks, forever = {}, 0
Timer.Set(function(a, b)
	same({ a, b }, { "a", 2 })
	table.insert(ticks, game.tick)
end, 75, 4, "a", 2)
local timer
timer = Timer.Set(function()
	forever += 1
	if forever == 12 then
		Timer.Kill(timer)
	end
end, 50, 0)
Timer.Kill(Timer.Set(error, 50, 1))
task.wait(2)
same(ticks, { 3, 4, 6, 7 })
same(forever, 12)
Timer.Kill(timer)
fails("Timer.Set takes", Timer.Set, 5)

--- a timer goes on after an error
--@ error boom
--: client
local runs = 0
Timer.Set(function()
	runs += 1
	error("boom")
end, 50, 3)
task.wait(1)
same(runs, 3)

--- a handler's thread that a script has kept is never another handler's
--: server
local kept, resumed = nil, false
messaging:subscribe("keep", function()
	kept = coroutine.running()
end)
messaging:subscribe("wait", function()
	coroutine.yield()
	resumed = true
end)
messaging:publish("keep")
messaging:publish("wait")
same({ coroutine.status(kept), (coroutine.resume(kept)), resumed }, { "dead", false, false })

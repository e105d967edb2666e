--- each file has its own globals, _G included
--: server
mine = 1
_G.also = 2
same({ _G.mine, also }, { 1, 2 })
same(require("./other"), { "nil", "nil" })
same(theirs, nil)
--: server/other.luau
theirs = true
return { tostring(mine), tostring(_G.also) }

--- nothing reaches a file, the network, a process or the environment
--: server
for _, name in { "io", "package", "dofile", "loadfile", "load", "loadstring", "getfenv", "setfenv" } do
	same(_G[name], nil)
end
for _, name in { "execute", "getenv", "exit", "remove" } do
	same(os[name], nil)
end
fails("no such module", require, "../Cargo.toml")

--- what scripts share cannot be changed
--: server
for _, library in { string, math, table, coroutine, task, Event, Net, Timer, Chat, World, Resources, quat } do
	fails("readonly", function()
		library.x = 1
	end)
end
fails("readonly", function()
	getmetatable("").__index = {}
end)
assert(table.isfrozen(getmetatable(vec3(1, 2, 3))))
same(type(getmetatable(_G)), "string")
same(getmetatable(world), false)
fails('game has no member "x"', function()
	game.x = 1
end)

--- game says where and when a script runs
--: server
same({ game.isServer, game.isClient, game.serverId, game.place }, { true, false, "server-1", "main" })
same(game.world, world)
same(script.name, "main")
local tick, now = game.tick, game:now()
same(game.stepped:wait(), 0.05)
task.wait(1)
same(game.tick, tick + 20)
assert(now > 1.7e9 and math.abs(game:now() - now - 1) < 1e-3)
fails('game has no member "nope"', function()
	return game.nope
end)
--: client
same({ game.isServer, game.isClient, game.serverId, game.place }, { false, true, "server-1", "main" })
task.wait()
same(game.stepped:wait(), 0.05)

--- the engine's errors are strings, however they are caught
--: server
local function bad()
	world:add("Nope")
end
local expected = 'server/main.luau:2: there is no class "Nope"'
same({ pcall(bad) }, { false, expected })
same({ xpcall(bad, string.upper) }, { false, expected:upper() })
same({ coroutine.resume(coroutine.create(bad)) }, { false, expected })
same({ pcall(coroutine.wrap(bad)) }, { false, expected })
local thread = coroutine.create(bad)
coroutine.resume(thread)
same({ coroutine.close(thread) }, { false, expected })
fails("expected a string, got number", world.find, world, 5)
fails("expected function, got nil", game.stepped.connect, game.stepped)
fails("colon", world.find, "x")
fails("colon", messaging.publish, "topic")
local own = {}
assert(select(2, pcall(error, own)) == own)

--- an uncaught error is logged with its file, line and traceback, and other handlers still run
--@ error server/main.luau:3: boom
--@ error server/main.luau:6: there is no class "Nope"
--@ error server/main.luau:3: in function 'explode'
--: server
local ran = false
local function explode()
	error("boom")
end
local function misuse()
	world:add("Nope")
end
game.stepped:once(explode)
game.stepped:once(misuse)
game.stepped:once(function()
	ran = true
end)
task.wait()
assert(ran)

--- an error in a module names its own line, and the way there
--@ error server/shop.luau:2: game has no member "noSuchMethod"
--@ error   server/lib.luau:1
--@ error   server/main.luau:2
--: server/shop.luau

return game:noSuchMethod()
--: server/lib.luau
return require("./shop")
--: server
task.spawn(function()
	require("./lib")
end)
fails("server/main.luau:5: malformed pattern", function()
	return ("x"):find("[")
end)
same({ xpcall(function() return (nil :: any).x end, function() return { debug.info(2, "sl") } end) }, { false, { "server/main.luau", 7 } })
local waiting = task.spawn(function() task.wait(1) end)
same({ debug.info(print, "sl") }, { "[C]", -1 })
same({ debug.traceback(waiting):find("outrigger"), debug.info(waiting, 1, "sl") }, { nil, "server/main.luau", 8 })
print(setmetatable({}, { __tostring = function()
	same(debug.traceback():find("outrigger"), nil)
	return "shown"
end }))

--- an error that is a table is logged by its contents, and caught as itself
--@ error server/main.luau:3: { 1, code = "poor", loop = {…}, needs = { coins = 5 } }
--: server
local problem = { 1, code = "poor", needs = { coins = 5 } }
problem.loop = problem
task.spawn(function() error(problem) end)
assert(select(2, pcall(error, problem)) == problem)

--- server source never reaches a client
--@ secret ann swordfish
--: server
local _ = require("./secret")
--: server/secret.luau
return "swordfish"
--: resources/shop/server/main.luau
local _ = "swordfish"
--: client
fails("no such module", require, "@server/secret")

--- long plain searches give what short ones give
--: server
local needle = string.rep("ab", 20)
local text = `xx{needle}yy{needle}`
same({ text:find(needle) }, { 3, 42 })
same({ text:find(needle, 4, true) }, { 45, 84 })
same({ text:find(needle, -40, true) }, { 45, 84 })
same({ text:find(needle, 500, true) }, {})
same({ text:find(`(x){needle}`) }, { 2, 42, "x" })
same(text:split(needle), { "xx", "yy", "" })
same(("a,b"):split(), { "a", "b" })
same(table.move({ 1, 2 }, 1, 2, 2), { 1, 1, 2 })

--- a line's fields are checked
--: server
fails("a field's name", game.log, game, "text", { ["a b"] = 1 })
fails("a field's name", game.warn, game, "text", { "a list" })
local many = {}
for n = 1, 33 do
	many[`f{n}`] = n
end
fails("at most 32 fields", game.log, game, "text", many)

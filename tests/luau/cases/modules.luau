--- require takes relative paths and aliases, and runs a module once for each side
--: shared/counter.luau
return { count = 0 }
--: shared/deep/init.lua
return require("./counter")
--: server/lib/tool.luau
return { require("@shared/counter"), require("../../shared/counter.luau"), script.name }
--: client/ui.luau
return "ui"
--: server
local counter = require("@shared/counter")
counter.count += 1
assert(require("@shared/deep") == counter and require("./lib/tool") == require("@server/lib/tool"))
same(require("./lib/tool"), { { count = 1 }, { count = 1 }, "tool" })
--: client
same({ require("@shared/counter").count, require("@client/ui"), require("./ui") }, { 0, "ui", "ui" })

--- an init file stands for its folder, and @self is the inside of a module
--: shared/util.luau
return "beside"
--: shared/lib/util.luau
return "inside"
--: shared/lib/only.luau
return "only inside"
--: shared/lib/init.luau
fails('write "@self/only"', require, "./only")
return { require("./util"), require("@self/util"), require("@SELF/util"), require("../shared/util") }
--: shared/plain.luau
return require("@self/child")
--: shared/plain/child.luau
return require("../util")
--: shared/twice.luau
return 1
--: shared/twice/init.luau
return 2
--: server
same(require("@shared/lib"), { "beside", "inside", "inside", "beside" })
same(require("@Shared/plain"), "beside")
fails("it could be shared/twice.luau or shared/twice/init.luau", require, "@shared/twice")
--: client
same(require("@shared/lib"), { "beside", "inside", "inside", "beside" })

--- a bad path is an error that says why
--: server
fails('cannot require "./nope": there is no such module', require, "./nope")
fails("leaves the game's folder", require, "../../etc/passwd")
fails("leaves the game's folder", require, "@shared/../../x")
fails("a path starts with", require, "/etc/passwd")
fails("a path starts with", require, "shared/prelude")

--- a cycle is an error that shows the chain
--: server/a.luau
return require("./b")
--: server/b.luau
task.wait()
return require("./c")
--: server/c.luau
return require("./a")
--: server
fails("require cycle: server/a.luau -> server/b.luau -> server/c.luau -> server/a.luau", require, "./a")
fails("require cycle: server/main.luau -> server/main.luau", require, "./main")

--- a module may wait, and all who require it meanwhile get its value
--: server/slow.luau
world:add("Folder", { name = "ran" })
task.wait(0.5)
return {}
--: server
local first
task.spawn(function()
	first = require("./slow")
end)
assert(require("./slow") == first and first)
world.ran:destroy()
same(world:find("ran"), nil)

--- a module's error reaches all who require it, and it does not run again
--: server/broken.luau
world:setAttribute("runs", (world:getAttribute("runs") or 0) + 1)
error("boom")
--: server
fails("server/broken.luau:2: boom", require, "./broken")
fails("server/broken.luau:2: boom", require, "./broken")
same(world:getAttribute("runs"), 1)

--- a module owns what its top level makes, and a caller what the module's functions make
--: server/library.luau
local library = { own = 0, callers = 0 }
messaging:subscribe("t", function()
	library.own += 1
end)
function library.listen()
	messaging:subscribe("t", function()
		library.callers += 1
	end)
	Event.Add("e", function()
		library.own += 10
	end)
end
return library
--: server
local user = world:add("Script", { code = "require('./library').listen()" })
task.wait()
messaging:publish("t")
user:destroy()
messaging:publish("t")
Event.Fire("e")
local library = require("./library")
same({ library.own, library.callers }, { 12, 1 })

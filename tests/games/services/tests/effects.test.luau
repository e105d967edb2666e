local calling = require("./calling")
local has, logged = calling.has, calling.logged
local server = fleet:start()
local call = calling.from(server)
server:run(function()
	messaging:subscribe("news", function(n, from)
		print(`news {n} from {from}`)
	end)
	store("boxes"):session("k").onMail = function(n)
		print(`letter {n}`)
	end
end)

has(call("odd", "k", "doEverything", true), "^failed: services/odd/init.luau:%d+: halfway$")
task.wait(3)
assert(call("odd", "k", "get").n == 0 and logged("news") + logged("letter") == 0)

-- Nothing is seen, not even by a reading, until it is durable.
fleet:setStoreDelay(1.5)
local answers = 0
for _, method in { "doEverything", "get" } do
	task.spawn(function()
		call("odd", "k", method)
		answers += 1
	end)
end
repeat
	assert(answers + logged("news") == 0)
	task.wait()
until fleet:readService("odd", "k")
fleet:setStoreDelay(0)
task.wait(3)
assert(answers == 2 and logged("news 1 from service") == 1 and logged("letter 1") == 1)
assert(call("odd", "k", "get").n == 100)

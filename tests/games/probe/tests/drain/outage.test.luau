-- A drain outwaits an outage of Redis with its messages, and a crash is a gap.

local probe = require("../probe")

local draining, crashing, listener = fleet:start(), fleet:start(), fleet:start()
listener:run(function()
	messaging:subscribe("count", function(n) world:setAttribute("heard", (world:getAttribute("heard") or 0) + n) end)
end)
task.wait(1)
fleet:cutBroker()
draining:run(function()
	for _ = 1, 100 do messaging:publish("count", 1) end
end)
task.spawn(draining.drain, draining)
task.wait(45)
fleet:restoreBroker()
task.wait(100)
probe.same(listener:run(function() return world:getAttribute("heard") end), 100)
probe.same(probe.log(listener), "")
crashing:crash()
task.wait(100)
probe.has(probe.log(listener), "gap count")

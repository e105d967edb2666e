-- With nowhere to go, players are told why, and get in again once there is a server.

local probe = require("../probe")

local only = fleet:start()
fleet:setMaxServers(0)
local ann = fleet:join("ann")
only:drain()
task.wait(60)
local new = fleet:start()
probe.same(ann:server(), new)
probe.same(ann:goodbye(), "server_closed: the server is closing, and no other could take you")

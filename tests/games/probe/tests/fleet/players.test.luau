-- How players come and go, as the server and the test see it.

local probe = require("../probe")

local server = fleet:start()
local ann, bob, cy = fleet:join("ann", { name = "Ann" }), fleet:join("bob"), fleet:join("cy")
probe.same(ann:run(function() return game.players.localPlayer.name end), "Ann")
ann:leave()
bob:crash()
task.wait(14)
probe.same(probe.log(server), "joined Ann; joined bob; joined cy; leaving Ann left")
task.wait(2)
probe.has(probe.log(server), "leaving bob dropped")
probe.has(select(2, pcall(bob.run, bob, function() end)), "the player has left the game")

local elsewhere = fleet:join("cy", { server = fleet:start() })
probe.same(cy:server(), nil)
probe.has(cy:goodbye(), "replaced")
elsewhere:server():run(function() game.players:byId("cy"):kick("be nice") end)
probe.same(elsewhere:goodbye(), "kicked: be nice")

server:run(function() game.players.onAdmit = function(player) return player.claims.vip == true, "members only" end end)
probe.has(select(2, pcall(fleet.join, fleet, "dee", { server = server })), "refused: members only")
fleet:join("dee", { server = server, claims = { vip = true } })

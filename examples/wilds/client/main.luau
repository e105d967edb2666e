--!strict
-- A bot. It makes for a mushroom that it can see, and now and then calls out or goes home.

local steer, mushrooms = world.steer :: Remote, world.mushrooms :: Folder
local angle = math.random() * 2 * math.pi
local wandering, goal: Part? = vec3(math.cos(angle), 0, math.sin(angle)), nil

game.stepped:connect(function()
	local body = game.players:me()
	if not goal or goal.destroyed then
		local seen = mushrooms:children()
		goal = if #seen > 0 then seen[math.random(#seen)] :: Part else nil
	end
	steer:fireServer(if body and goal then goal.position - body.position else wandering)
end)

while true do
	task.wait(20 + 40 * math.random())
	local remote: Remote = if math.random() < 0.8 then world.shout else world.goHome
	remote:fireServer()
end

--!strict
-- Plays by itself: it runs after one coin at a time, and tells the fleet how it is doing.

local me = game.players.localPlayer
local coins = world.coins:children()
local target = coins[math.random(#coins)]

-- A coin moves when somebody collects it.
for _, coin in coins do
	coin.changed:connect(function()
		if coin == target then
			target = coins[math.random(#coins)]
		end
	end)
end

game.stepped:connect(function()
	local body = game.players:me()
	if body then
		world.steer:fireServer(target.position - body.position)
	end
end)

world.heard.onClient:connect(function(name: string, text: string, from: string)
	if from ~= game.serverId then
		print(`{name} on server {from}: {text}`)
	elseif name ~= me.name then
		print(`{name}: {text}`)
	end
end)

Event.Add("OnChat", function(_: Player?, notice: string)
	print(notice)
end)

Chat.Send("hello!")

local score = world.scores:waitForChild(me.id)
while score.changed:wait() do
	Chat.Send(`my score is {score.value}`)
	task.wait(2)
end

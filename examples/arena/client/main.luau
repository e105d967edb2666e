--!strict
-- Plays by itself: it heads for the nearest coin, and tells the fleet of each one that it gets.

local me = game.players.localPlayer

local function nearestCoin(from: Vector3): Vector3?
	local nearest: Vector3?, distance = nil, math.huge
	for _, coin in world.coins:children() do
		local toCoin: Vector3 = coin.position - from
		if toCoin.magnitude < distance then
			nearest, distance = toCoin, toCoin.magnitude
		end
	end
	return nearest
end

game.stepped:connect(function()
	local body = game.players:me()
	local toCoin = body and nearestCoin(body.position)
	if toCoin then
		world.steer:fireServer(toCoin)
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

--!strict
-- Swings at an uneven pace until it is sent back.

print(`in a match on {game.serverId}`)

while task.wait(0.1 + math.random() * 0.3) do
	world.hit:fireServer()
end

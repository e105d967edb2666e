--!strict
-- What bots and `outrigger client` run. Browsers run web/main.js.

Event.Add("OnChat", function(_: Player?, text: string)
	print(text)
end)

while true do
	world.ring:fireServer()
	task.wait(math.random(3, 8))
end

--!strict

local news = world:add("Remote", { name = "news", accepts = "vec3, string" })

local sent = 0
game.stepped:connect(function()
	for _ = 1, 10 do
		sent += 1
		news:fireAllClients(vec3(sent, 1.5, 2.5), "hello there")
	end
end)

--!strict

local purses = require("./purses")

type Line = { from: string, text: string }

local function action(name: string, accepts: string, handler: Handler)
	world:add("RemoteFunction", { name = name, accepts = accepts }).onServerInvoke = handler
end

-- It gives the chat so far.
action("joinGuild", "string", function(player: Player, name: string): { Line }
	local chat = service("guild", name):join(player.id)
	purses.of(player).guild = name
	return chat
end)

action("say", "string", function(player: Player, text: string)
	local name: string? = purses.of(player).guild
	if name and #text <= 200 then
		service("guild", name):say(player.id, text)
	end
end)

action("deposit", "string, number", function(player: Player, name: string, coins: number): boolean
	local guild = purses.pay(player, coins, "guild", name)
	return guild ~= nil and guild:deposit(player.id, coins)
end)

action("withdraw", "string, number", function(player: Player, name: string, coins: number): boolean
	return purses.isAmount(coins) and service("guild", name):withdraw(player.id, coins)
end)

messaging:subscribe("guild chat", function(said: { members: { string }, line: Line })
	for _, id in said.members do
		local member = game.players:byId(id)
		if member then
			Net.SendToPlayer(member, "guild chat", said.line.from, said.line.text)
		end
	end
end)

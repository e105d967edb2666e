--!strict
-- Everybody who plays on a day gets that day's gift, once.

local purses = require("./purses")

type Day = { number: number, gift: string }

local function give(player: Player, day: Day)
	local purse = purses.of(player)
	if purse.day < day.number then
		purse.day = day.number
		table.insert(purse.items, day.gift)
		Net.SendToPlayer(player, "gift", day.gift)
	end
end

game.players.joined:connect(function(player: Player)
	local ok = pcall(function()
		give(player, service("daily", "town"):today())
	end)
	if not ok then
		player:kick("Your purse cannot be opened just now. Please try again.")
	end
end)

messaging:subscribe("new day", function(day: Day)
	for _, player in game.players:list() do
		task.spawn(pcall, give, player, day)
	end
end)

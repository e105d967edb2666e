--!strict
-- Keeps 100 sessions of 45 KB open, and saves a count in the first, or in all of them, over and over.

local settings = require("@shared/settings")

local function inventory(): any
	local items = {}
	for slot = 1, 566 do
		items[slot] = { id = `item-{slot}`, kind = "weapon", count = slot % 7, level = slot % 50, wear = 0.25, bound = true }
	end
	return { saves = 0, items = items }
end

local sessions: { Session } = {}
for index = 1, 100 do
	sessions[index] = store("players"):session(`player {index}`, inventory())
end

while task.wait(settings.pause) do
	for index = 1, settings.changing do
		sessions[index].data.saves += 1
	end
	task.spawn(sessions[1].save, sessions[1])
end

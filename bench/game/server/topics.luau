--!strict
-- `peers/topics.js` does the same work.

type Message = { from: string, number: number }

local settings = require("@shared/settings")
local PADDING = string.rep("x", 60)

local latest: { [string]: number } = {}
local missing: { [string]: boolean } = {}
local heard, duplicated, reordered = 0, 0, 0

local function hear(message: Message)
	local from, number = message.from, message.number
	local last = latest[from] or 0
	if number > last then
		for skipped = last + 1, number - 1 do
			missing[`{from} {skipped}`] = true
		end
		latest[from] = number
		heard += 1
	elseif missing[`{from} {number}`] then
		missing[`{from} {number}`] = nil
		heard += 1
		reordered += 1
	else
		duplicated += 1
	end
end

local topics: { string } = {}
for index = 1, settings.topics do
	topics[index] = `topic {index}`
	messaging:subscribe(topics[index], hear)
end

task.wait(settings.start - game:now())
local published = 0
while published < settings.total do
	task.wait()
	while published < math.min(settings.total, (game:now() - settings.start) * settings.perSecond) do
		published += 1
		messaging:publish(topics[published % #topics + 1], { from = game.serverId, number = published, padding = PADDING })
	end
end
local deadline = game:now() + 10
while heard < settings.total * settings.nodes and game:now() < deadline do
	task.wait()
end
print("done", heard, duplicated, reordered)

--!strict
-- Asks for ranks in the middle of a board, one after another. It prints milliseconds.

local settings = require("@shared/settings")

local board = leaderboard("bench")
local longestStep, lastStep = 0, math.huge
local function step()
	longestStep, lastStep = math.max(longestStep, os.clock() - lastStep), os.clock()
end

local times: { number } = {}
game.stepped:connect(step)
for index = 1, 3000 do
	local key = settings.rows // 2 + math.random(-20_000, 20_000)
	local began = os.clock()
	assert(board:rank(tostring(key)) == settings.rows - key, "a rank is wrong")
	times[index] = 1000 * (os.clock() - began)
end
table.sort(times)
print("done", times[#times // 2], 1000 * longestStep)

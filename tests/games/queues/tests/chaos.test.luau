-- Parties across servers queue, cancel and queue again from two servers at once, while parts fail.

local q = require("./queueing")

fleet:setTimeLimit(600)
local lobbies, ids = { fleet:start(), fleet:start(), fleet:start(), fleet:start() }, {}
for index = 1, 60 do
	ids[index] = `p{index}`
	q.seat(lobbies[index % 4 + 1], ids[index])
end

local function churn(server, isCalm)
	server:run(function(ids, isCalm)
		local shared = require("../server/tickets")
		shared.round = (shared.round or 0) + 1
		local round = shared.round
		task.spawn(function()
			while task.wait(if isCalm then 0.05 else 0.8) and shared.round == round do
				task.spawn(pcall, function()
					local party = { ids[math.random(#ids)], if not isCalm and math.random() < 0.5 then ids[math.random(#ids)] else nil }
					local ticket = game.fleet:queue("trios"):join(party)
					print("queued", ticket.id, table.concat(party, ","))
					if #party > 1 or not isCalm then
						task.wait(math.random() * 6)
						if ticket:cancel() then
							print("cancelled", ticket.id)
						end
					end
				end)
			end
		end)
	end, ids, isCalm)
end
for _, server in lobbies do
	churn(server, false)
end

-- It has tickets and may have the queue, but no players of its own.
local bystander = fleet:start()
churn(bystander, false)

for _, fault in {
	function() fleet:emptyBroker() end,
	function() lobbies[1]:pause(4) end,
	function() fleet:setStoreDelay(0.5) end,
	function() lobbies[2]:drain() end,
	function() fleet:cutBroker() task.wait(3) fleet:restoreBroker() end,
	function() fleet:setStoreDelay(0) end,
	function() bystander:crash() end,
} do
	task.wait(1 + math.random() * 2)
	fault()
end
churn(lobbies[3], true)
task.wait(40)

local arrivals, matchOf, cancelled, parties, count = {}, {}, {}, {}, 0
for _, line in fleet:logs() do
	local server, id, ticket, team = string.match(line, "^(%S+).*arrived%s+(%S+)%s+(%S+)%s+(%d)")
	cancelled[string.match(line, "cancelled%s+(%S+)") or ""] = true
	local queued, party = string.match(line, "queued%s+(%S+)%s+(%S+)")
	parties[queued or ""] = party
	if id then
		assert(not arrivals[id], `{id} was matched twice`)
		assert((matchOf[ticket] or server .. team) == server .. team, `{ticket} was split`)
		arrivals[id], matchOf[ticket], count = ticket, server .. team, count + 1
	end
end
for ticket in matchOf do
	assert(not cancelled[ticket], `{ticket} was cancelled and matched`)
	for _, id in string.split(parties[ticket], ",") do
		assert(arrivals[id] == ticket, `{id} was left behind by {ticket}`)
	end
end
assert(count > 54, `only {count} players were matched`)

--!strict
-- Holds one race after another. Any resource can veto one by cancelling `race:Starting`.

local track = require("@shared/modules/track")

type Racer = { laps: number, lapStarted: number }

local racers: { [Player]: Racer } = {}

Timer.Set(function()
	if next(racers) or not Event.Fire("race:Starting", track.name, World.GetPlayers()) then
		return
	end
	for _, player in World.GetPlayers() do
		racers[player] = { laps = 0, lapStarted = game:now() }
	end
	Chat.Broadcast(`the race at {track.name} has started`)
	Net.Broadcast("race:Go")
end, 1000, 0)

Net.AddEvent("race:Lap", function()
	local player = assert(Net.Sender(), "only a player finishes a lap")
	local racer = racers[player]
	if not racer or (game:now() - racer.lapStarted) * 1000 < track.shortestLapMs then
		return
	end
	racers[player] = { laps = racer.laps + 1, lapStarted = game:now() }
	if racer.laps + 1 == track.laps then
		table.clear(racers)
		Chat.Broadcast(`{player:GetName()} wins`)
	end
end)

Event.Add("OnPlayerQuit", function(player: Player)
	racers[player] = nil
end)

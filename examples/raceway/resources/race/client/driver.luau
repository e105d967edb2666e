--!strict
-- Drives by itself, at an uneven pace, and has something to say.

local track = require("@shared/modules/track")

local driving: Timer? = nil

Net.AddEvent("race:Go", function()
	if driving then
		Timer.Kill(driving)
	end
	driving = Timer.Set(Net.Send, track.shortestLapMs + math.random(100, 400), 0, "race:Lap")
end)

Event.Add("OnClientJoin", function()
	Event.Fire("chat:Show", `welcome to {track.name}`)
	Chat.Send("good luck, all")
	Chat.Send("faster cars at https://example.com")
end)

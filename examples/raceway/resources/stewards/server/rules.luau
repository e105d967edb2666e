--!strict
-- Vetoes races. It knows the race resource only by the name of one event.

local FEWEST_RACERS = 2

local trackIsClear = false

Timer.Set(function()
	trackIsClear = true
end, 1500, 1)

Event.Add("race:Starting", function(track: string, racers: { Player })
	if not trackIsClear then
		print(`no race at {track}: the track is being swept`)
		Event.Cancel()
	elseif #racers < FEWEST_RACERS then
		Event.Cancel()
	end
end)

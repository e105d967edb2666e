--!strict
-- What both halves of the race go by.

return table.freeze({ name = "Harbour Loop", laps = 3, shortestLapMs = 300 })

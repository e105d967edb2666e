--!strict

local prices: { [string]: number } = { rope = 3, lantern = 12, compass = 40 }

return table.freeze(prices)

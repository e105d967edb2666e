--!strict
-- The numbers that both sides go by. Distances are in metres.

return table.freeze({
	radius = 20,
	speed = 8,
	reach = 1,
	coins = 5,
})

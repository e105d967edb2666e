--!strict
-- Distances are in metres.

return {
	radius = 600,
	trees = 10000,
	mushrooms = 5000,
	herds = 100,
	speed = 12,
	reach = 2,
	earshot = 150,
}

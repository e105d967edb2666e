--!strict
-- Says how many gems the player has, whenever that changes.

Net.AddEvent("gems", function(gems: number)
	print(`has {gems} gems`)
end)

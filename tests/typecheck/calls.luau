--!strict
-- Calls that the definitions must accept, and that no example makes.

local deck: Folder = world:add("ServerStorage"):add("Folder")
local card: Instance? = deck:waitForChild("card", 1)
print(card, deck:waitForChild("back").name, udim2(1, 2, 3, 4) * 2)

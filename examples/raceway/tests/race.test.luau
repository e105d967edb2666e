--!strict
-- The stewards allow no race for one, and a race for two has a winner.

local function hasLogged(text: string): boolean
	return string.find(table.concat(fleet:logs(), "\n"), text, 1, true) ~= nil
end

fleet:join("ann")
task.wait(10)
assert(hasLogged("[ann] ! links are not allowed"))
assert(not hasLogged("has started"))

fleet:join("bob")
task.wait(10)
assert(hasLogged("[bob] * ann wins") or hasLogged("[bob] * bob wins"))

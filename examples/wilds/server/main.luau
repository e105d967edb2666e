--!strict
-- A forest over a kilometre wide, in which players pick mushrooms. Each is sent only what is near them.

require("./forest")
require("./walkers")

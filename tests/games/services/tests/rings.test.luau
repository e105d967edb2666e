local calling = require("./calling")
local has = calling.has
local a, b = calling.from(fleet:start()), calling.from(fleet:start())

assert(a("odd", "1", "hop", 0, "2", "3") == "home")
has(a("odd", "1", "hop", 0, "1"), "^failed: ring: ")
has(a("odd", "1", "hop", 0, "2", "3", "1"), 'ring: "1" in the service "odd" is itself waiting')
has(a("odd", "", "descend"), "ring: services call each other over 16 deep")

-- Three chains, each of which holds a key that the next wants.
local began, results = os.clock(), {}
for first = 1, 3 do
	task.spawn(function()
		table.insert(results, (b("odd", `{first}`, "hop", 1, `{first % 3 + 1}`)))
	end)
end
repeat
	task.wait()
until #results == 3
has(table.concat(results), "ring: ")
assert(os.clock() - began < 4)

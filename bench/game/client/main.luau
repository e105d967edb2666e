--!strict
-- What `outrigger load` runs: two calls a second, each of which must come back as it went.

local function call(number: number)
	local position, text = world.echo:invokeServer(vec3(number, 1.5, 2.5), "hello there")
	assert(position.x == number and text == "hello there", "the answer is not the question")
end

for number = 1, math.huge do
	task.spawn(call, number)
	task.wait(0.5)
end

--- each math type has a name, compares by value and cannot be changed
--: server
local makers = {
	Vector3 = vec3,
	Vector2 = vec2,
	Vector4 = vec4,
	Quat = quat,
	CFrame = cframe,
	Color = color,
	UDim2 = udim2,
}
for name, make in makers do
	local value = make(1, 2, 3, 4)
	same(typeof(value), name)
	assert(value == make(1, 2, 3, 4) and value ~= make(2, 2, 3, 4), name)
	assert(not pcall(function()
		value.x = 5
	end), name)
	fails(if name == "Vector3" then "attempt to index vector with 'nope'" else `{name} has no member "nope"`, function()
		return value.nope
	end)
	same(string.sub(tostring(value), 1, 4), "1, 2")
end
assert(vec4(1, 2, 3, 4) ~= color(1, 2, 3, 4))
same({ typeof(world), typeof(player("ann")) }, { "Instance", "Player" })
same(type(vec3(1, 2, 3)), "vector")

--- vectors have the usual operators and members
--: server
for _, make in { vec2, vec3, vec4 } do
	local a, b = make(3, 4, 0, 0), make(1, 2, 0, 0)
	same({ a.x, a.y, a.magnitude, a:dot(b) }, { 3, 4, 5, 11 })
	same({ a + b, a - b, a * b }, { make(4, 6, 0, 0), make(2, 2, 0, 0), make(3, 8, 0, 0) })
	same({ a * 2, 2 * a, a / 2 }, { make(6, 8, 0, 0), make(6, 8, 0, 0), make(1.5, 2, 0, 0) })
	same({ -a, a:lerp(b, 0.5) }, { make(-3, -4, 0, 0), make(2, 3, 0, 0) })
	same({ make(0, 2, 0, 0).unit, make(0, 0, 0, 0).unit }, { make(0, 1, 0, 0), make(0, 0, 0, 0) })
end
same(vec3(1, 0, 0):cross(vec3(0, 1, 0)), vec3(0, 0, 1))
same(vec3(1, 2, 3)[("z"):lower()], 3)
fails("expected a Vector2, got Vector4", function()
	return vec2(1, 2) + vec4(1, 2, 3, 4)
end)

--- colours and udim2s keep their numbers exactly
--: server
local tint, size = color(0.1, 0.2, 0.3), udim2(0.1, 20, 0.3, 40)
same({ tint.r, tint.g, tint.b, tint.a }, { 0.1, 0.2, 0.3, 1 })
same({ size.xScale, size.xOffset, size.yScale, size.yOffset }, { 0.1, 20, 0.3, 40 })
same(color(0, 0, 0, 0):lerp(color(1, 1, 1), 0.5), color(0.5, 0.5, 0.5, 0.5))
same(size + size, udim2(0.2, 40, 0.6, 80))

--- quats and cframes turn and move points
--: server
local function near(a, b)
	assert((a - b).magnitude < 1e-5, `{a} is not {b}`)
end
local x, y, z = vec3(1, 0, 0), vec3(0, 1, 0), vec3(0, 0, 1)
local turn = quat.axisAngle(y * 3, math.pi / 2)
same(quat.identity(), quat(0, 0, 0, 1))
near(turn * x, -z)
near(turn * turn * x, -x)
near(turn:inverse() * x, z)
near(quat.identity():lerp(turn * turn:lerp(quat.identity(), 1), 1) * x, -z)
same({ quat(0, 0, 0, 2).magnitude, quat(0, 0, 0, 2).unit:dot(quat.identity()) }, { 2, 1 })

local frame = cframe(y, turn)
same({ frame.position, frame.rotation, cframe(1, 2, 3) }, { y, turn, cframe(vec3(1, 2, 3)) })
near(frame * x, y - z)
near((frame * cframe(x)).position, y - z)
near(frame:inverse() * (frame * x), x)
near((frame + x - y).position, x)
near(cframe(0, 0, 0):lerp(cframe(2, 0, 0), 0.5).position, x)
near(cframe.lookAt(x, x * 5).lookVector, x)
near(cframe.lookAt(x, x * 5).upVector, y)
near(cframe.lookAt(x, x + y).lookVector, y)
same(cframe.lookAt(x, x), cframe(x))

--- whatever finite values a client sends, their directions are finite
--: server
for _, size in { 1e-44, 1e-30, 1e-20, 1e20, 3e38 } do
	same(vec3(size, 0, 0).unit, vec3(1, 0, 0))
	same(vec3(0, -size, 0).unit, vec3(0, -1, 0))
	local frame = cframe.lookAt(vec3(0, 0, 0), vec3(size, 0, 0))
	for _, value in { vec2(size ^ 8, 0).unit, quat(size, 0, 0, 0).unit, quat.axisAngle(vec3(size, 0, 0), 1), frame.rotation } do
		assert(value.magnitude <= 1.001, `{size}: {value}`)
	end
end

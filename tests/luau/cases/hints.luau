--- an error for a member that Roblox has suggests ours
--: server
local ann, part, remote = player("ann"), world:add("Part"), world:add("Remote")
for _, case in {
	{ game.stepped, "Connect", 'did you mean "connect"?' },
	{ vec3(1, 2, 3), "Magnitude", 'did you mean "magnitude"?' },
	{ vec2(1, 2), "Magnitude", 'did you mean "magnitude"?' },
	{ cframe.identity(), "LookVector", 'did you mean "lookVector"?' },
	{ part, "Position", 'did you mean "position"?' },
	{ part, "CFrame", 'did you mean "cframe"?' },
	{ part, "FindFirstChild", 'did you mean "find"?' },
	{ part, "Touched", "there is no physics" },
	{ remote, "OnServerEvent", 'did you mean "onServerPlayer"?' },
	{ game, "Players", 'did you mean "players"?' },
	{ game, "GetService", "use game.players" },
	{ game.players, "PlayerAdded", 'did you mean "joined"?' },
	{ ann, "UserId", 'did you mean "id"?' },
	{ messaging, "PublishAsync", 'did you mean "publish"?' },
} do
	fails(case[3], function()
		return case[1][case[2]]
	end)
end
fails('"Position" that can be set; did you mean "position"?', function()
	part.Position = vec3(0, 0, 0)
end)
fails('did you mean "respawnTime"?', function()
	game.players.RespawnTime = 1
end)

-- Nothing is suggested that the object lacks.
for _, name in { "Connect", "UserId", "Nope", "É" } do
	local _, why = pcall(function()
		return part[name]
	end)
	assert(not string.find(why, ";"), why)
end

--- an error for a global that Roblox has suggests ours
--@ error attempt to index nil with 'new'; there is no global Vector3: use vec3(x, y, z)
--@ error attempt to call a nil value; there is no global wait: use task.wait
--@ error attempt to index nil with 'FindFirstChild'; there is no global workspace: use world
--: server
assert(Vector3 == nil and workspace == nil)
task.spawn(function()
	print(Vector3.new(1, 2, 3))
end)
task.spawn(function()
	wait(1)
end)
task.spawn(function()
	workspace:FindFirstChild("door")
end)

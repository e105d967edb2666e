--!strict

local echo = world:add("RemoteFunction", { name = "echo", accepts = "vec3, string" })

echo.onServerInvoke = function(_: Player, position: Vector3, text: string): (Vector3, string)
	return position, text
end

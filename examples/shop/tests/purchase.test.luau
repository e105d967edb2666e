--!strict
-- A receipt is granted once, though the shop fails at first and a node crashes. One that is unpaid never is.

local asked = 0
fleet:fakeHttp(function(request)
	asked += 1
	assert(request.headers.authorization == "Bearer test-shop")
	local isPaid = json.decode(request.body or "").receipt == "r1"
	return { status = if asked == 1 then 500 else 200, body = json.encode({ isPaid = isPaid, playerId = "ann", gems = 100 }) }
end)

local function redeem(server: TestServer, id: string): string
	return server:run(function(id: string)
		local _, result = pcall(function()
			return service("receipt", id):redeem()
		end)
		return result
	end, id)
end

local first, second = fleet:start(), fleet:start()
assert(string.find(redeem(first, "r1"), "the shop answered 500") ~= nil)
assert(redeem(first, "r1") == "granted")
first:crash()
assert(redeem(second, "r1") == "granted")
assert(string.find(redeem(second, "forged"), "has not been paid") ~= nil)

local ann = fleet:join("ann", { server = second })
task.wait(2)
ann:leave()
task.wait(1)
assert(fleet:read("gems", "ann") == 100)

--!strict
-- One key for each receipt, so that a purchase is granted once however often the shop tells of it.

type Self = { key: string, data: { grantedTo: string? } }
type Receipt = { isPaid: boolean, playerId: string, gems: number }

local RECEIPTS = "http://127.0.0.1:8080/receipts"

local receipt = { default = {} }

-- Nothing that the caller says is believed. The shop is asked who has paid, and for what.
function receipt.redeem(self: Self): string
	if self.data.grantedTo then
		return "granted"
	end
	local response = http:request({
		url = RECEIPTS,
		headers = { Authorization = "Bearer " .. secret("shop") },
		json = { receipt = self.key },
	})
	-- An error is not remembered, so the shop can try again. A payment may take a while to go through.
	assert(response.status == 200, `the shop answered {response.status}`)
	local found: Receipt = json.decode(response.body)
	assert(found.isPaid, "the receipt has not been paid")
	-- These two are saved together. The letter waits for a player who is away.
	self.data.grantedTo = found.playerId
	store("gems"):send(found.playerId, found.gems)
	return "granted"
end

return receipt

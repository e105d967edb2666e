--!strict
-- An auction house. It holds each lot's item and its best bid, and mails them on when the lot closes.

local DURATION = 60
local MAX_LOTS = 30

type Lot = { seller: string, item: string, price: number, bidder: string?, timer: string }
type Self = ServiceSelf<{ [string]: Lot }>

local auction = {}
local purses = store("purses")

local function count(self: Self): number
	local lots = 0
	for _ in self.data do
		lots += 1
	end
	return lots
end

function auction.sell(self: Self, seller: string, item: string): string?
	if count(self) == MAX_LOTS then
		purses:send(seller, { item = item })
		return nil
	end
	local id = self.callId
	self.data[id] = { seller = seller, item = item, price = 0, timer = self:after(DURATION, "close", id) }
	return id
end

-- Whoever is outbid, or bids too little or too late, gets their coins back.
function auction.bid(self: Self, bidder: string, id: string, coins: number): boolean
	local lot: Lot? = self.data[id]
	if not lot or coins <= lot.price then
		purses:send(bidder, { coins = coins })
		return false
	elseif lot.bidder then
		purses:send(lot.bidder, { coins = lot.price })
	end
	lot.bidder, lot.price = bidder, coins
	return true
end

-- A seller may close their lot early.
function auction.close(self: Self, id: string, asker: string?)
	local lot: Lot? = self.data[id]
	if lot and (asker == nil or asker == lot.seller) then
		self:cancelTimer(lot.timer)
		self.data[id] = nil
		purses:send(lot.bidder or lot.seller, { item = lot.item })
		purses:send(lot.seller, { coins = lot.price })
	end
end

function auction.prices(self: Self): { [string]: number }
	local prices = {}
	for id, lot in self.data do
		prices[id] = lot.price
	end
	return prices
end

return auction

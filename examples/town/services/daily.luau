--!strict
-- The town's day and its gift, which `game.toml` has reset at midnight.

local GIFTS = { "rope", "lantern", "map" }

type Day = { number: number, gift: string }
type Self = ServiceSelf<Day>

local daily = { default = { number = 1, gift = GIFTS[1] } }

function daily.reset(self: Self)
	self.data = { number = self.data.number + 1, gift = GIFTS[math.random(#GIFTS)] }
	messaging:publish("new day", self.data)
end

function daily.today(self: Self): Day
	return self.data
end

return daily

local till = { default = { coins = 0 } }

function till.add(self, coins, note)
	self.data.coins += coins
	assert(coins > 0, "that is no payment")
	return self.data.coins, self.key, note
end

function till.coins(self)
	return self.data.coins
end

function till.tip(_, least)
	service("till", "jar"):add(1)
	local coins = service("till", "float"):coins()
	assert(coins >= least, "too few")
	return coins, service("till", "jar"):coins()
end

function till.version()
	return game.version
end

return till

local till = { default = { coins = 0 } }

function till.add(self, coins, note)
	self.data.coins += coins
	assert(coins > 0, "that is no payment")
	return self.data.coins, self.key, note
end

function till.version()
	return game.version
end

return till

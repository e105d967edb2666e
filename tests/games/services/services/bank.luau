local bank = { default = { coins = 0 } }

function bank.deposit(self, coins)
	self.data.coins += coins
end

function bank.withdraw(self, to, coins)
	assert(self.data.coins >= coins, "too poor")
	self.data.coins -= coins
	store("purses"):send(to, coins)
end

function bank.pay(self, other, coins)
	assert(self.data.coins >= coins, "too poor")
	self.data.coins -= coins
	self:after(0, "deliver", other, coins)
end

function bank.deliver(_, other, coins)
	service("bank", other):deposit(coins)
end

return bank

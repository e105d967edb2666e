local bank = { default = { coins = 0 } }

function bank.deposit(self, coins)
	self.data.coins += coins
end

function bank.depositSlowly(self, coins, seconds)
	task.wait(if store("settings"):get("stuck") then 1000 else seconds)
	self:deposit(coins)
end

function bank.depositInVault(self, coins)
	assert(not store("settings"):get("jammed"), "the vault is jammed")
	self:deposit(coins)
end

function bank.depositLater(self, coins, seconds)
	self.data.timer = self:after(seconds, "deposit", coins)
end

function bank.askForRefund()
	store("purses", { refund = { store = "purses", key = "ann", letter = 1 } })
end

function bank.award(self, key, shouldFail)
	leaderboard(self.key):submit(key, 1, "add")
	assert(not shouldFail, "changed its mind")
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

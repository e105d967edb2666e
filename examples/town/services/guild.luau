--!strict
-- A guild, with a bank and its latest chat. The key is its name, and its first member leads it.

local HISTORY = 50

type Line = { from: string, text: string }
type Self = ServiceSelf<{ members: { string }, coins: number, chat: { Line } }>

local guild = { default = { members = {}, coins = 0, chat = {} } }

function guild.join(self: Self, playerId: string): { Line }
	if not table.find(self.data.members, playerId) then
		table.insert(self.data.members, playerId)
	end
	return self.data.chat
end

function guild.say(self: Self, playerId: string, text: string)
	local chat, line = self.data.chat, { from = playerId, text = text }
	table.insert(chat, line)
	if #chat > HISTORY then
		table.remove(chat, 1)
	end
	messaging:publish("guild chat", { members = self.data.members, line = line })
end

-- The caller has taken the coins from the purse already, and may be gone by now. So they go back by mail.
function guild.deposit(self: Self, playerId: string, coins: number): boolean
	if not table.find(self.data.members, playerId) then
		store("purses"):send(playerId, { coins = coins })
		return false
	end
	self.data.coins += coins
	return true
end

function guild.withdraw(self: Self, playerId: string, coins: number): boolean
	if playerId ~= self.data.members[1] or coins > self.data.coins then
		return false
	end
	self.data.coins -= coins
	store("purses"):send(playerId, { coins = coins })
	return true
end

return guild

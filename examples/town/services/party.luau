--!strict
-- A few players who may be on different servers. The key is the leader's id.

local MAX_MEMBERS = 4

type Self = ServiceSelf<{ string }?>

local party = {}

function party.join(self: Self, playerId: string): boolean
	local members: { string } = self.data or {}
	if #members == 0 then
		table.insert(members, self.key)
	end
	if not table.find(members, playerId) then
		if #members == MAX_MEMBERS then
			return false
		end
		table.insert(members, playerId)
	end
	self.data = members
	return true
end

-- A party ends when its leader leaves, and then takes no room in the database.
function party.leave(self: Self, playerId: string)
	local members: { string } = self.data or {}
	local position = table.find(members, playerId)
	if position then
		table.remove(members, position)
		self.data = if playerId == self.key then nil else members
	end
end

function party.members(self: Self): { string }
	return self.data or {}
end

return party

--!strict

type Self = ServiceSelf<{ count: number, name: string, members: { string } }>

local counter = { default = { count = 0, name = "a small key", members = { "ann", "bob", "cat" } } }

function counter.add(self: Self): number
	self.data.count += 1
	return self.data.count
end

function counter.get(self: Self): number
	return self.data.count
end

return counter

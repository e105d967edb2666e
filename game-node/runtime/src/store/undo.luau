--!strict
-- Adds to `copies` a shallow copy of each table and buffer that `root` leads to, unless it has one.

return function(root: any, copies: { [any]: any })
	local pending: { any } = { root }
	while #pending > 0 do
		local original: any = table.remove(pending)
		if copies[original] then
			continue
		elseif type(original) == "buffer" then
			copies[original] = buffer.tostring(original)
			continue
		end
		local copy = {}
		for key, value in next, original :: { [any]: any } do
			copy[key] = value
			if type(value) == "table" or type(value) == "buffer" then
				table.insert(pending, value)
			end
			if type(key) == "table" or type(key) == "buffer" then
				table.insert(pending, key)
			end
		end
		copies[original] = copy
	end
end

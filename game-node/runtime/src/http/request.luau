--!strict
-- `http`. Each redirect is a request of its own, so that each is checked.

local begin: (options: any) -> any, send: (exchange: any) -> any = ...

local http = {}

function http.request(self: any, options: any): any
	if self ~= http or type(options) ~= "table" then
		error("call it with a colon and a table, as in http:request({ url = url })", 2)
	end
	local exchange, response = begin(options), nil
	repeat
		response = send(exchange)
	until response
	return response
end

return table.freeze(http)

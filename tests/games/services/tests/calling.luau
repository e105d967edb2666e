local calling = {}

-- Gives a function that calls a service from this server, and gives its results or its error.
function calling.from(server)
	return function(...)
		return server:run(function(name, key, method, ...)
			return select(2, pcall(function(...)
				local it = service(name, key)
				return it[method](it, ...)
			end, ...))
		end, ...)
	end
end

function calling.has(text, pattern)
	if not string.find(tostring(text), pattern) then
		error(`"{text}" does not match "{pattern}"`, 2)
	end
end

function calling.logged(text)
	local count = 0
	for _, line in fleet:logs() do
		count += if string.find(line, text, 1, true) then 1 else 0
	end
	return count
end

return calling

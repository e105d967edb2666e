local server, seen = fleet:start(), {}

-- Gives the body, or the error. In the options, "$" stands for the secret.
local function expect(pattern, options)
	table.clear(seen)
	local found = server:run(function(options)
		local function fill(text)
			local before, after = string.match(text, "^(.-)%$(.*)$")
			return if before then before .. secret("shop") .. after else text
		end
		options.url = fill(options.url)
		for name, value in options.headers or {} do
			options.headers[name] = fill(value)
		end
		local ok, response = pcall(http.request, http, options)
		return if ok then `{response.status} {response.body}` else response
	end, options)
	if not string.find(found, pattern) then
		error(`"{found}" does not match "{pattern}"`, 2)
	end
end

expect("^unreachable: a test has no network", { url = "https://shop.example" })
fleet:fakeHttp(function(request)
	table.insert(seen, request)
	local status, target = string.match(request.url, "/go/(%d+)/(.*)")
	if status then
		return { status = tonumber(status), headers = { Location = if target == "again" then request.url else target } }
	elseif string.find(request.url, "slow") then
		task.wait(5)
	elseif string.find(request.url, "broken") then
		return nil
	end
	return { status = 201, body = `{request.method} {request.url} {request.headers.authorization} {request.body}` }
end)

local signed = { Authorization = "Bearer $" }
expect('^201 POST https://shop.example/a%?key=%[secret%] Bearer %[secret%] {"n":1}$', { url = "https://shop.example/a?key=$", headers = signed, json = { n = 1 } })
assert(seen[1].headers.authorization == "Bearer test-shop" and seen[1].headers["content-type"] == "application/json")
expect("%[secret%] %[secret%]$", { url = "https://shop.example", headers = signed, body = "test%2Dshop test\\u002dshop" })
expect("too long", { url = "https://shop.example", headers = { a = string.rep("x", 20000), b = string.rep("x", 20000) } })
expect("^201 GET", { url = "HTTP://Shop.Example:80/" })
expect("^201 GET", { url = "http://127.0.0.1:8080/$" })

for _, url in { "https://evil.example", "https://shop.example:8443", "https://shop.example@evil.example", "https://a.shop.example", "http://127.0.0.1:8081", "http://shop.example/$", "http://172.32.0.1/$" } do
	expect("^refused:", { url = url })
	assert(#seen == 0)
end
for _, url in { "https://$.example/", "https://shop.example$", "https://$@shop.example/", "https://:$@x/", "http://a%2$" } do
	expect("must come after", { url = url })
end
expect("whole URL", { url = "file:///etc/hosts" })
expect("cannot be set", { url = "https://shop.example", headers = { Host = "other" } })
expect("control character", { url = "https://shop.example", headers = { a = "b\r\nc: d" } })
expect("not both", { url = "https://shop.example", body = "", json = 1 })
expect("no option", { url = "https://shop.example", header = {} })

-- Each redirect is checked, and a secret stays with its own site.
expect("^201 PUT https://shop.example/b Bearer %[secret%] x$", { url = "https://shop.example/go/307//b", method = "put", body = "x", headers = signed })
expect("^201 GET https://other.example/ nil $", { url = "https://shop.example/go/302/https://other.example/", body = "x", headers = signed })
expect("^failed: a redirect cannot be followed", { url = "https://shop.example/go/302/https://evil.example/" })
assert(#seen == 1)
expect("^failed: a redirect would take a secret", { url = "https://shop.example/go/302/https://other.example/$" })
expect("^failed: there are over 5 redirects", { url = "https://shop.example/go/301/again" })

-- Nothing is tried twice.
expect("^timeout:", { url = "https://shop.example/slow", timeout = 1 })
assert(#seen == 1)
expect("^failed:", { url = "https://shop.example/broken" })
assert(#seen == 1)

assert(server:run(function()
	for _ = 1, 64 do
		task.spawn(http.request, http, { url = "https://shop.example/slow" })
	end
	return string.match(select(2, pcall(http.request, http, { url = "https://shop.example" })), "^busy:")
end))
assert(server:run(function()
	return service("till", "a"):check("https://shop.example/receipt")
end) == fleet:readService("till", "a").last)

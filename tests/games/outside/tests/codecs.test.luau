fleet:start():run(function()
	local function refuses(why, action, ...)
		local _, message = pcall(action, ...)
		assert(string.find(tostring(message), why, 1, true), message)
	end

	assert(json.encode({ a = { 1, "é", true } }) == '{"a":[1,"é",true]}' and json.encode("[null,") == '"[null,"')
	local read = json.decode('\u{feff} {"id": 76561198012345679, "gone": null, "list": [1, null, 3], "empty": {}}\n')
	assert(read.id == "76561198012345679" and read.gone == nil and read.list[3] == 3 and json.encode(read.empty) == "{}")
	assert(json.decode("76561198012345696") == "76561198012345696" and json.decode('[null,"number","nan"]')[3] == "nan")
	for _, value in { 0 / 0, vec3(1, 2, 3), "\255", { [2] = 1 } } do
		refuses("JSON has only", json.encode, { value })
	end
	for _, text in { "", "{", "1 2", "\255", string.rep("[", 100000) } do
		refuses("not JSON", json.decode, text)
	end

	-- The vectors of FIPS 180-2, RFC 4231 and RFC 4648.
	assert(crypto.sha256("abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
	assert(crypto.hmac("Jefe", "what do ya want for nothing?") == "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843")
	assert(base64.encode("fooba") == "Zm9vYmE=" and base64.decode("Zm9vYmE=\n") == "fooba")
	assert(#base64.decode(crypto.sha256("", "base64")) == 32)
	refuses("not base64", base64.decode, "!")
	refuses("the limit is 4 MB", crypto.sha256, string.rep("x", 5e6))
	assert(#crypto.randomId() == 36 and crypto.randomId() ~= crypto.randomId())

	local key = secret("shop")
	assert(crypto.hmac(key, "a") == crypto.hmac("test-shop", "a"))
	refuses("nothing joined", crypto.hmac, key .. "x", "a")
	refuses("cannot be read", tostring, "a" .. key)
	refuses("not allowed", json.encode, key)
	refuses("not allowed", messaging.publish, messaging, "t", key)
	refuses("not allowed", store("s").set, store("s"), "k", { key })
	refuses("string", base64.encode, key)
	refuses("letters, digits", secret, "a b")
	local remote = world:add("Remote")
	assert(not pcall(remote.fireAllClients, remote, key))
	pcall(print, key, { key })
end)
assert(not string.find(table.concat(fleet:logs()), "test-shop", 1, true))
fleet:join("ann"):run(function()
	for _, why in { select(2, pcall(secret, "shop")), (select(2, pcall(http.request, http, { url = "https://shop.example" }))) } do
		assert(string.find(why, "only be used on the server"), why)
	end
end)

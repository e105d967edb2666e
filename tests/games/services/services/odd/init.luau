local odd, hoard = { default = { n = 0 } }, {}

function odd.echo(_, ...)
	return ...
end

function odd.about(self)
	self.calls = (self.calls or 0) + 1
	return self.key, self.callId, self.calls
end

function odd.set(self, value)
	self.data = value
end

function odd.get(self)
	return self.data
end

function odd.doEverything(self, fails)
	self.data.n += 1
	messaging:publish("news", self.data.n)
	store("boxes"):send(self.key, self.data.n)
	self:after(1, "set", { n = 100 })
	task.wait(0.2)
	assert(not fails, "halfway")
end

function odd.hop(_, delay, next, ...)
	task.wait(delay)
	return if next then service("odd", next):hop(0, ...) else "home"
end

function odd.descend(self)
	return service("odd", `{self.key}.`):descend()
end

function odd.misbehave(self, how)
	self.data.n += 1
	if how == "function" then
		self.data.f = print
	elseif how == "large" then
		self.data.text = string.rep("x", 5e6)
	elseif how == "result" then
		return string.rep("x", 3e5)
	elseif how == "thread" then
		task.delay(1, print)
	elseif how == "wait" then
		task.wait(25)
	elseif how == "spin" then
		while true do
		end
	elseif how == "write" then
		store("s"):set("k", 1)
	elseif how == "world" then
		return world.name
	elseif how == "flood" then
		while true do
			messaging:publish("t", 1)
		end
	elseif how == "hoard" then
		table.insert(hoard, buffer.create(1e6))
	end
	return nil
end

function odd.failUntil(self, time)
	assert(game:now() >= time, "too early")
	self.data.n += 1
end

function odd.failLater(self, time)
	self:after(0, "failUntil", time)
end

function odd.ask(_, playerId)
	return store("s"):get("k"), messaging:request({ playerId = playerId }, "where", "from a service")
end

return odd

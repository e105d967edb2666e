local log = { default = {} }

function log.add(self, tag)
	table.insert(self.data, tag)
	return #self.data
end

function log.count(self)
	return #self.data
end

function log.addAndFail(self, tag)
	self:add(tag)
	error("no")
end

function log.addSlowly(self, tag)
	local count = #self.data
	task.wait(0.1)
	self.data[count + 1] = tag
	return count + 1
end

function log.addThrough(self, tag, key)
	local position = service("log", key):add(tag)
	task.wait(0.05)
	return position
end

function log.stamp(self)
	self:add(os.date("!%d %H:%M"))
end

function log.later(self, seconds, method, ...)
	return self:after(seconds, method, ...)
end

function log.cancel(self, timer)
	self:cancelTimer(timer)
end

return log

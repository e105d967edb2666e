return {
	check = function(self, url)
		self.data.last = http:request({ url = url, headers = { id = self.callId } }).body
		return self.data.last
	end,
}

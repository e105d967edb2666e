return function(match)
	local one, other = match.teams[1][1], match.teams[2][1]
	while one.data.clan == "loop" do
	end
	if one.data.clan == "slow" then
		task.wait(1)
	end
	assert(one.data.clan ~= "bad" and other.data.clan ~= "bad", "a bad clan")
	return one.data.clan ~= other.data.clan
end

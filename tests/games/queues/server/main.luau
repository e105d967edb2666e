if game.reservedData then
	print("opening")
	store("settings"):get("anything")
end

game.players.joined:connect(function(player)
	if game.reservedData then
		print("arrived", player.id, player.transferData.ticket, player.transferData.team)
	end
end)

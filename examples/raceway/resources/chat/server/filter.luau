--!strict
-- Keeps links out of the chat.

Event.Add("OnChat", function(player: Player, text: string)
	if string.find(string.lower(text), "https?://") then
		Event.Cancel()
		Net.SendToPlayer(player, "chat:Refused", "links are not allowed")
	end
end)

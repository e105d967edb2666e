--!strict
-- The chat window. Other resources write to it by firing `chat:Show`.

Event.Add("chat:Show", function(line: string)
	print(line)
end)

Event.Add("OnChat", function(player: Player?, text: string)
	Event.Fire("chat:Show", if player then `<{player:GetName()}> {text}` else `* {text}`)
end)

Net.AddEvent("chat:Refused", function(why: string)
	Event.Fire("chat:Show", `! {why}`)
end)

game.fleet:queue("duel"):join("res", { pool = "alone" })

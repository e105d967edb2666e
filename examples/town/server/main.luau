--!strict
-- A town whose players are spread over many servers. Each file here joins them to one of `services/`.

require("./parties")
require("./guilds")
require("./auctions")
require("./days")

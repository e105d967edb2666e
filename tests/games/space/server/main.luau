-- A streamed place for tests to fill.

world:add("Remote", { name = "news", accepts = "string, instance?" })

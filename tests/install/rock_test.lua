-- What `luarocks test` runs: the busted specs, on the VM that LuaRocks was asked for. Arguments
-- are make's, as in `luarocks test -- SPEC=farm`.
local words = { "make", "test", "TEST_TARGETS=test-spec" }
words[#words + 1] = "LUA=" .. (_VERSION == "Lua 5.1" and "luajit" or arg[-1])
for _, word in ipairs(arg) do
    words[#words + 1] = word
end
for i, word in ipairs(words) do
    words[i] = "'" .. word:gsub("'", [['\'']]) .. "'"
end

local status = os.execute(table.concat(words, " "))
os.exit((status == true or status == 0) and 0 or 1)
